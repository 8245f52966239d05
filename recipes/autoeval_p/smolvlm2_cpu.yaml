# SmolVLM2-256M on a laptop. The limits below bound the work, whatever the size of the dataset.
model: HuggingFaceTB/SmolVLM2-256M-Video-Instruct
image_size: 256
max_cameras: 2
vision_layers: 4
language_layers: 2
route_instructions: true
answer_vocabulary: true
key_frames: 2
connector_frames: 8
max_completion_length: 112

max_written_instructions: 4
max_train_images: 3500
cut_rate: 0.25
wrong_task_rate: 0.4
near_miss_rate: 0.1
rewording_rate: 0.1
lr_scheduler_type: cosine
warmup_steps: 0.05

sft_steps: 500
sft_batch_size: 4
sft_learning_rate: 2e-3

max_steps: 80
num_generations: 4
per_device_train_batch_size: 32
learning_rate: 1e-4

logging_steps: 20
save_steps: 250
robopulse_rows: 54
scored_frames: 2
max_scored_episodes: 40
