# SmolVLM2-256M on a laptop. The limits below bound the work, whatever the size of the dataset.
model: HuggingFaceTB/SmolVLM2-256M-Video-Instruct
image_size: 256
max_cameras: 2
# The middle of the vision tower says more about where things are than its end, at half the cost.
vision_layers: 6
language_layers: 4
route_instructions: true
paraphrase_weight: 10 # routing handles rewordings, and a higher weight makes progress less exact
# A shortcut, because a backbone this small learns its scenes by heart.
comparison_model: facebook/dinov2-small

augmentation_rate: 0.5
still_rate: 0.5
other_episode_rate: 1

max_written_instructions: 4
max_train_images: 2200
max_steps: 600
per_device_train_batch_size: 3
learning_rate: 1e-3
lr_scheduler_type: cosine
warmup_steps: 0.05

logging_steps: 50
save_steps: 200
robopulse_rows: 108
scored_frames: 20
max_scored_episodes: 30
