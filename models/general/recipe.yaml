image_size: 256
bins: 21
labels:
outcomes:
columns:
score_scale:
cameras:
joints:
sections: []
robopulse:
robopulse_rows: 108
robopulse_plus_plus:
roboreward_bench:
eval_actions:
wordings:
scored_frames: 17
use_wordings: true
init_from:
validation_share: 0.15
test_share: 0.15
split_by: episode
split_seed: 0
hold_out_tasks: []
hold_out_robots: []
max_scored_episodes: 200
max_epochs:
early_stopping_patience:
global_batch_size:
threads: 1
packing: true
attn_implementation:
zero3_gather:
max_train_images: 8250
progress_end: 1.0
camera_dropout: 0.3
rewording_rate: 0.0
wrong_task_rate: 0.0
frames_per_example: 8
goal_dropout: 0.5
augmentation_rate: 0.25
still_rate: 0.25
broken_picture_rate: 0.25
other_episode_rate: 0.0
made_up_task_rate: 0.0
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
comparison_only: true
max_steps: 900
per_device_train_batch_size: 4
learning_rate: 0.002
weight_decay: 0.01
lr_scheduler_type: cosine
warmup_steps: 0.05
logging_steps: 100.0
save_steps: 450.0
comparison_model: facebook/dinov2-small
comparison_revision: ed25f3a31f01632728cabb09d1542f84ab7b0056
