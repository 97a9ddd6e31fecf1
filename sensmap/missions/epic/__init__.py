"""XMM-Newton's EPIC cameras."""

from sensmap.missions.epic.mission import Epic

MISSION = Epic()
