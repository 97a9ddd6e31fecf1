"""The bits of the FLAGS image."""

from enum import IntFlag

#: emldetect's users commonly distrust sources with less of the PSF than this on the detector.
LOW_ON_CHIP_FRACTION = 0.7


class Flag(IntFlag):
    NEAREST_NODE = 1
    OUTSIDE_CALIBRATION = 2
    LOW_ON_CHIP = 4
    UNKNOWN_EXPOSURE = 8
    CONFUSED = 16
    OUTSHONE = 32
