"""The built-in checks. Each is a `BuiltinCheck`."""

from muster.checks.builtin.approval import ApprovalCheck
from muster.checks.builtin.budget import BudgetCheck
from muster.checks.builtin.data_access import DataAccessCheck
from muster.checks.builtin.http import HttpCheck
from muster.checks.builtin.image_policy import ImagePolicyCheck
from muster.checks.builtin.maintenance_window import MaintenanceWindowCheck
from muster.checks.judge import BuiltinCheck

JUDGES: tuple[type[BuiltinCheck], ...] = (
    ImagePolicyCheck,
    BudgetCheck,
    MaintenanceWindowCheck,
    DataAccessCheck,
    ApprovalCheck,
    HttpCheck,
)
