# ZeRO-2: a node's GPUs share out the gradients and the optimiser's state. Give --num_processes.
compute_environment: LOCAL_MACHINE
distributed_type: DEEPSPEED
num_processes: 8
deepspeed_config:
  zero_stage: 2
  zero3_init_flag: false
  # `auto` takes the recipe's value.
  gradient_accumulation_steps: auto
  gradient_clipping: auto
  # For several nodes: each starts its own processes, as under Slurm.
  deepspeed_multinode_launcher: standard
