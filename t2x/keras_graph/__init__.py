"""Makes Keras 2 and Keras 3 layers work inside the graphs that Estimator builds."""
