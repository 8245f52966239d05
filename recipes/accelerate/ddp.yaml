# A whole model on each GPU of one node: the fastest way, when it fits. Give --num_processes.
compute_environment: LOCAL_MACHINE
distributed_type: MULTI_GPU
num_processes: 8
