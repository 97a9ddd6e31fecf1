"""Upper limits and forced fluxes, from the counts that were seen."""
