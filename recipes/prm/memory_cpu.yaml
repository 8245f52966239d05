# A PRM with memory on a laptop, for tasks whose stages look alike.
model: HuggingFaceTB/SmolVLM2-256M-Video-Instruct
image_size: 256
max_cameras: 1
vision_layers: 3
language_layers: 2
route_instructions: true
paraphrase_weight: 10 # routing handles rewordings, and a higher weight makes progress less exact

memory: true
memory_frames: 6000

still_rate: 0.25
near_miss_rate: 0.25

max_written_instructions: 4
max_train_images: 1500
max_steps: 300
per_device_train_batch_size: 3
learning_rate: 1e-3
lr_scheduler_type: cosine
warmup_steps: 0.05

logging_steps: 100
save_steps: 300
robopulse_rows: 54
scored_frames: 12
max_scored_episodes: 20
