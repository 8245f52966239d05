image_size: 32
model: tiny/writer
revision:
max_cameras: 2
vision_layers: 6
language_layers: 2
lora_rank: 2
lora_alpha: 32.0
full_fine_tuning: false
vision_tuning: frozen
vision_tuned_blocks: 2
bins: 21
comparison_model: tiny/dino
comparison_revision:
use_goal: true
labels:
outcomes:
columns:
score_scale:
cameras:
joints:
episodes:
fps:
flip:
swap_red_blue:
robopulse:
robopulse_rows: 108
eval_actions:
wordings:
scored_frames: 2
data:
- graded
data_weights: []
use_wordings: true
init_from:
validation_share: 0.15
test_share: 0.15
split_by: episode
split_seed: 0
hold_out_tasks: []
hold_out_robots: []
max_scored_episodes: 6
threads: 1
packing: true
attn_implementation:
zero3_gather:
max_train_images: 2200
progress_end: 1.0
camera_dropout: 0.3
rewording_rate: 0.25
wrong_task_rate: 1.0
frames_per_example: 4
goal_dropout: 0.5
augmentation_rate: 0.5
still_rate: 0.5
made_up_task_rate: 0.5
bin_weight: 1.0
ranking_weight: 1.0
hop_weight: 5.0
success_weight: 1.0
paraphrase_weight: 10.0
memory: false
memory_only: false
memory_rate: 2.5
memory_frames: 100000
memory_steps: 1000
comparison_only: false
max_steps: 20
per_device_train_batch_size: 3
learning_rate: 0.001
lr_scheduler_type: cosine
warmup_steps: 0.05
logging_steps: 50.0
save_steps: 1000.0
bf16: false
disable_tqdm: true
