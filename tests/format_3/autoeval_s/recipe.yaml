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
image_size: 32
model: tiny/writer
revision:
max_cameras: 2
vision_layers: 4
language_layers: 2
lora_rank: 2
lora_alpha: 32.0
full_fine_tuning: false
vision_tuning: frozen
vision_tuned_blocks: 2
joint_units: auto
gripper_channels: []
key_frames: 1
tile_size: 2
use_images: true
use_kinematics: true
form: heads
joint_head: false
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
max_steps: 20
per_device_train_batch_size: 4
learning_rate: 0.001
lr_scheduler_type: cosine
warmup_steps: 0.05
logging_steps: 50.0
save_steps: 1000.0
bf16: false
disable_tqdm: true
