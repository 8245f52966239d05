# SmolVLM2-256M on a laptop. The limits below bound the work, whatever the size of the dataset.
model: HuggingFaceTB/SmolVLM2-256M-Video-Instruct
image_size: 256
max_cameras: 2
vision_layers: 4
language_layers: 2
key_frames: 4
# A few hundred answers are too few to teach two language layers to read the pictures.
glance: true
max_completion_length: 96

max_train_images: 3500
cut_rate: 1
wrong_task_rate: 0.5
rewording_rate: 0
lr_scheduler_type: cosine
warmup_steps: 0.05

sft_steps: 300
sft_batch_size: 4
sft_learning_rate: 2e-3

max_steps: 60
num_generations: 4
per_device_train_batch_size: 32
learning_rate: 1e-4

logging_steps: 20
save_steps: 300
robopulse_rows: 54
scored_frames: 2
max_scored_episodes: 20
