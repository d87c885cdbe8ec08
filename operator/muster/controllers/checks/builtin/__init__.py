"""The admission checks that Muster answers itself. `check.py` has their interface, and this file lists them."""

from muster.controllers.checks.builtin.approval import ApprovalCheck
from muster.controllers.checks.builtin.budget import BudgetCheck
from muster.controllers.checks.builtin.check import BuiltinCheck
from muster.controllers.checks.builtin.data_access import DataAccessCheck
from muster.controllers.checks.builtin.http import HttpCheck
from muster.controllers.checks.builtin.image_policy import ImagePolicyCheck
from muster.controllers.checks.builtin.maintenance_window import MaintenanceWindowCheck

BUILTIN_CHECKS: tuple[type[BuiltinCheck], ...] = (
    ImagePolicyCheck,
    BudgetCheck,
    MaintenanceWindowCheck,
    DataAccessCheck,
    ApprovalCheck,
    HttpCheck,
)
