# One judge for many robots and scenes: give them all as --data. It is a few_shot judge, which only
# compares a frame with the start image. A small backbone would learn the scenes by heart.
comparison_model: facebook/dinov2-small
comparison_only: true
image_size: 256

augmentation_rate: 0.25
still_rate: 0.25
broken_picture_rate: 0.25
wrong_task_rate: 0 # it reads no instruction
rewording_rate: 0

max_train_images: 8250
max_steps: 900 # about five passes over 750 episodes; ten did worse on new scenes
per_device_train_batch_size: 4
learning_rate: 2e-3
weight_decay: 0.01
lr_scheduler_type: cosine
warmup_steps: 0.05

logging_steps: 100
save_steps: 450
robopulse_rows: 108
scored_frames: 17
max_scored_episodes: 200
