# One process, on the first visible GPU. Choose another with CUDA_VISIBLE_DEVICES.
# There is no gpu_ids here, because accelerate would write it over that variable.
compute_environment: LOCAL_MACHINE
distributed_type: "NO"
num_processes: 1
