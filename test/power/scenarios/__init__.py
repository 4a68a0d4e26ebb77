"""Every scenario, a module for each kind of work."""

from scenario import Scenario
from scenarios import admin, appends, branches, groups, once, repair, upkeep

SCENARIOS: list[Scenario] = [*appends.ALL, *once.ALL, *groups.ALL, *upkeep.ALL, *repair.ALL,
                             *admin.ALL, *branches.ALL]
