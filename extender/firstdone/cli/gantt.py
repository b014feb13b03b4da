from firstdone.forecast.timeline import draw

__all__ = ["draw"]
