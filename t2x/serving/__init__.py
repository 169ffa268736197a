"""t2x-serve: a run behind the HTTP APIs of TensorFlow Serving and OpenAI."""
