# A first judge in a few minutes: smolvlm2_cpu.yaml with fewer layers, images and steps, and no
# comparison with the start image.
model: HuggingFaceTB/SmolVLM2-256M-Video-Instruct
image_size: 256
max_cameras: 1
vision_layers: 3
language_layers: 2
route_instructions: true
paraphrase_weight: 10 # routing handles rewordings, and a higher weight makes progress less exact

still_rate: 0.25
near_miss_rate: 0.25

max_written_instructions: 4
max_train_images: 1500
max_steps: 400
per_device_train_batch_size: 3
learning_rate: 1e-3
lr_scheduler_type: cosine
warmup_steps: 0.05

logging_steps: 100
save_steps: 200
few_shot_baseline: false
robopulse_rows: 54
scored_frames: 12
max_scored_episodes: 25
