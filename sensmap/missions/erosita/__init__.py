"""SRG's eROSITA."""

from sensmap.missions.erosita.mission import Erosita

MISSION = Erosita()
