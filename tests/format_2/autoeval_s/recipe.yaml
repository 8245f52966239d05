labels:
outcomes:
columns:
score_scale:
cameras:
joints:
robopulse:
robopulse_rows: 108
eval_actions:
wordings:
scored_frames: 3
use_wordings: true
init_from:
validation_share: 0.15
test_share: 0.15
split_by: episode
split_seed: 0
hold_out_tasks: []
hold_out_robots: []
max_scored_episodes: 40
threads: 1
packing: true
attn_implementation:
zero3_gather:
revision:
image_size: 32
max_cameras: 2
vision_layers: 4
language_layers: 2
lora_rank: 8
lora_alpha: 32.0
full_fine_tuning: false
vision_tuning: last_blocks
vision_tuned_blocks: 1
joint_units: auto
gripper_channels: []
key_frames: 2
tile_size: 2
use_images: true
use_kinematics: true
form: heads
max_train_images: 3500
progress_end: 1.0
camera_dropout: 0.3
rewording_rate: 0.25
wrong_task_rate: 1.0
cut_rate: 1.0
joint_dropout: 0.15
score_weight: 1.0
success_weight: 1.0
source_weight: 1.0
progress_weight: 1.0
paraphrase_weight: 1.0
max_steps: 40
per_device_train_batch_size: 4
learning_rate: 0.004
lr_scheduler_type: cosine
warmup_steps: 0.05
logging_steps: 50.0
save_steps: 1000.0
bf16: false
disable_tqdm: true
model: tiny/qwen2_5_vl
