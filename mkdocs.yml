site_name: Muster
site_description: GPU batch jobs on Kubernetes that start whole, or wait and say why.
strict: true
theme:
  name: readthedocs
  highlightjs: false
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
nav:
  - index.md
  - Starting:
      - quick-start.md
      - sandbox.md
      - concepts.md
      - comparison.md
      - migrating.md
  - Jobs:
      - jobs.md
      - job-kinds.md
      - gangs.md
      - sweeps.md
      - devices.md
      - explain.md
  - Queues and policies:
      - sharing.md
      - placement.md
      - preemption.md
      - simulation.md
      - device-policy.md
      - checks.md
      - checks-builtin.md
      - memory.md
      - memory-rollout.md
      - autoscaling.md
      - native.md
  - Operations:
      - install.md
      - operating.md
      - security.md
      - monitoring.md
      - runbook.md
      - journal.md
      - argocd.md
      - performance.md
  - Reference:
      - reference/api.md
      - reference/command.md
      - reference/values.md
      - reference/metrics.md
      - reference/reasons.md
      - reference/limits.md
  - Inside:
      - architecture.md
      - development.md
      - soak.md
