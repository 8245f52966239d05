# The Eval-Actions paper's AutoEval-S on Qwen3-VL-4B: its inputs, loss and published settings.
# For EG labels: give the raters' scores as --labels, and they are averaged.
# Tested on a tiny model of this architecture, and not yet run on a GPU.
data: []  # give --data: this recipe does not train on the sample unasked
model: Qwen/Qwen3-VL-4B-Instruct
form: text
key_frames: 8
tile_size: 2
learning_rate: 1e-4
global_batch_size: 4 # on 1, 2 or 4 GPUs. With any other number, the run says what it takes.
per_device_train_batch_size: 4
num_train_epochs: 20

# The paper has none of these.
cut_rate: 0
wrong_task_rate: 0
use_wordings: false
joint_dropout: 0
camera_dropout: 0

# Ours, where the paper is silent.
image_size: 448
max_cameras: 1
lora_rank: 16
lr_scheduler_type: cosine
warmup_steps: 0.05
activation_checkpointing: true
dataloader_num_workers: 8
logging_steps: 20
save_strategy: epoch
save_total_limit: 3
scored_frames: 8
