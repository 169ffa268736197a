"""The server's options, which are checked before TensorFlow is imported."""

import ipaddress
from dataclasses import dataclass

from t2x.config.options import OptionGroup, option


@dataclass(frozen=True)
class ServeOptions(OptionGroup):
    """Serving"""

    host: str = option(
        "127.0.0.1", "The address to listen on. Any but a loopback one needs a token."
    )
    port: int = option(8501, "The port to listen on. With 0, the system chooses one.")
    model_name: str = option("default", "The name of the model in URLs and requests.")
    follow: bool = option(
        False, "Go on to each new best checkpoint of the run, without dropping a request."
    )
    follow_secs: float = option(5.0, "With --follow, how often to look for one.", least=0.05)
    max_body_mb: float = option(8.0, "A larger body gets the status 413.", least=0.001)
    max_instances: int = option(256, "A request with more instances gets the status 413.", least=1)
    max_input_tokens: int = option(
        2048, "A longer text gets the status 413, unless the run cuts its inputs.", least=1
    )
    max_queue: int = option(
        2048, "While this many instances wait, others get the status 503.", least=1
    )


def is_loopback(host: str) -> bool:
    """Returns whether a name or an address means this machine, whatever any name server says."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
