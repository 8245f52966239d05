# One process, on GPU 0. Choose another with --gpu_ids.
compute_environment: LOCAL_MACHINE
distributed_type: "NO"
gpu_ids: "0"
num_processes: 1
