"""One JSON object a line on standard error, from our code and from libraries alike."""

import logging
import sys

import orjson
import structlog


def configure_logs(level_name: str = "info") -> None:
    level = logging.getLevelNamesMapping()[level_name.upper()]
    shared: list[structlog.typing.Processor] = [
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
        structlog.processors.format_exc_info,
    ]
    as_json = structlog.processors.JSONRenderer(
        lambda event, **options: orjson.dumps(event, **options).decode()
    )
    formatter = structlog.stdlib.ProcessorFormatter(foreign_pre_chain=shared, processor=as_json)
    handler = logging.StreamHandler()
    handler.setFormatter(formatter)
    logging.basicConfig(level=max(level, logging.WARNING), handlers=[handler], force=True)
    structlog.configure(
        processors=[*shared, as_json],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        # Not through `logging`, which would triple the cost of the line for each placed pod.
        logger_factory=lambda *_: structlog.WriteLogger(sys.stderr),
    )
