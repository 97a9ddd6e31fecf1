"""The EPIC cameras, and where they look."""

from sensmap.missions.base import Camera
from sensmap.missions.mounting import Mounting

#: The axes were fitted to the off-axis angles in the source lists of 43 observations from 2021 on,
#: with a scatter of 0.5″. The pointings were measured in one observation, to about 5″.
EPIC = {
    "pn": Mounting((117.2, 55.6), ((1, 0), (0, -1)), (-1076, 1496)),
    "MOS1": Mounting((58.3, 75.8), ((0, 1), (1, 0)), (-1410, -1394)),
    "MOS2": Mounting((33.0, 18.6), ((-1, 0), (0, 1)), (1220, -1627)),
}
CAMERAS = (
    Camera("pn", r"(epic|e)?pn", EPIC["pn"], 1, "PN"),
    Camera("MOS1", r"(epic|e)?m(os)?1", EPIC["MOS1"], 2, "M1"),
    Camera("MOS2", r"(epic|e)?m(os)?2", EPIC["MOS2"], 3, "M2"),
)
