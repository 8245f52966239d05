# DDP over several nodes. Launch it on each, with that node's --machine_rank and the first one's
# address as --main_process_ip. --num_processes counts the GPUs of all nodes.
compute_environment: LOCAL_MACHINE
distributed_type: MULTI_GPU
num_machines: 2
num_processes: 16
main_process_port: 29500
rdzv_backend: static
