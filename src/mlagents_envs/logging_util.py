"""Loggers that share one level, and write to standard output."""

import logging
import sys
from logging import CRITICAL, DEBUG, ERROR, FATAL, INFO, NOTSET, WARNING

from tiltyard.core.output import PrintableFormatter

__all__ = [
    "CRITICAL",
    "DEBUG",
    "ERROR",
    "FATAL",
    "INFO",
    "NOTSET",
    "WARNING",
    "get_logger",
    "set_log_level",
]

DATE_FORMAT = "%Y-%m-%d %H:%M:%S"
LOG_FORMAT = "[%(levelname)s] %(message)s"
DEBUG_LOG_FORMAT = "%(asctime)s %(levelname)s [%(filename)s:%(lineno)d] %(message)s"

_handler = logging.StreamHandler(sys.stdout)
_handler.setFormatter(PrintableFormatter(LOG_FORMAT))
_loggers: set[logging.Logger] = set()


def get_logger(name: str) -> logging.Logger:
    logger = logging.getLogger(name)
    logger.addHandler(_handler)
    logger.setLevel(_handler.level)
    _loggers.add(logger)
    return logger


def set_log_level(log_level: int) -> None:
    """Set the level of all loggers from `get_logger`, including later ones."""
    _handler.setLevel(log_level)
    form = DEBUG_LOG_FORMAT if log_level == DEBUG else LOG_FORMAT
    _handler.setFormatter(PrintableFormatter(form, DATE_FORMAT))
    for logger in _loggers:
        logger.setLevel(log_level)
