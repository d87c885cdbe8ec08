"""Real tokens of ServiceAccounts."""

import asyncio
import subprocess


async def account_kubeconfig(plane, namespace, account, pod=None):
    argv = [plane.kubectl, f"--kubeconfig={plane.kubeconfig}", f"--cache-dir={plane.folder / 'kubectl'}"]
    argv += ["create", "token", account, f"--namespace={namespace}", "--duration=24h"]
    argv += ["--bound-object-kind=Pod", f"--bound-object-name={pod}"] if pod else []
    token = await asyncio.to_thread(subprocess.check_output, argv, text=True)
    return plane.credentials.write_kubeconfig(f"{namespace}.{account}", token.strip(), namespace)
