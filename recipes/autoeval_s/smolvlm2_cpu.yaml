# SmolVLM2-256M on a laptop. The limits below bound the work, whatever the size of the dataset.
model: HuggingFaceTB/SmolVLM2-256M-Video-Instruct
image_size: 256
max_cameras: 2
vision_layers: 4
language_layers: 2
route_instructions: true
joint_head: true
key_frames: 4

max_written_instructions: 4
max_train_images: 3500
cut_rate: 1
near_miss_rate: 0.25
max_steps: 900
per_device_train_batch_size: 4
learning_rate: 1e-3
lr_scheduler_type: cosine
warmup_steps: 0.05

logging_steps: 50
save_steps: 300
robopulse_rows: 108
scored_frames: 3
max_scored_episodes: 40
