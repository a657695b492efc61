"""What ``transform`` warns of: training rows, and far more unseen levels than expected.

The alarms only look. No encoded value depends on them.
"""

from meanfold.alarms.training_rows import KnownRows, TrainingSample
from meanfold.alarms.watch import Alarms

__all__ = ["Alarms", "KnownRows", "TrainingSample"]
