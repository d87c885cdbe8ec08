"""Runs tries of a task as Airflow's workers do, but with no scheduler and no database. It needs the clients' Python.

The argument is Python that defines the task `train`. Each line of standard input starts a try, or kills one. The file
`outcomes` appears when it is ready, and gets a line when a try ends.
"""

import json
import sys
import threading
import traceback
from pathlib import Path
from types import SimpleNamespace

SANDBOX = {"get_logs": False, "in_cluster": False, "startup_check_interval_seconds": 0.5}  # Its kubelets serve no logs.


def run(task, name, number):
    instance = SimpleNamespace(dag_id="dag", task_id=name, map_index=-1, try_number=number, xcom_push=lambda **_: None)
    try:
        task.execute({"ti": instance, "run_id": "run", "dag": None})
        outcome = "success"
    except Exception as error:
        traceback.print_exc()
        outcome = f"failed: {error}, after {error.__context__}"  # Its clean-up raises an error of its own.
    with Path("outcomes").open("a") as outcomes:
        outcomes.write(json.dumps([task.namespace, name, number, outcome]) + "\n")


def main():
    exec(sys.argv[1], {})  # Imports take seconds.
    Path("outcomes").touch()
    tasks = {}
    for order in map(json.loads, sys.stdin):
        name = order["name"]
        if order.get("kill"):
            tasks[name].on_kill()
            continue
        exec(sys.argv[1], defined := {})
        tasks[name] = defined["train"]
        for field, value in (SANDBOX | {"name": name} | order["fields"]).items():
            assert hasattr(tasks[name], field), field
            setattr(tasks[name], field, value)
        threading.Thread(target=run, args=(tasks[name], name, order["try"]), daemon=True).start()


if __name__ == "__main__":
    main()
