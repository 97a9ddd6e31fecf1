"""To be deleted once `survey.manifest` imports these from their new homes."""

from sensmap.missions.folders import is_pipeline_folder, scan_folder
from sensmap.missions.registry import parse_product

__all__ = ["is_pipeline_folder", "parse_product", "scan_folder"]
