"""Rewordings and near misses of each task's instruction. A language model wrote them all.

The last two rewordings of each list, and the last near miss, are kept for testing. Chinese has more
for training, since a small backbone knows few of its words.
"""

from densejudge.data_prep.simulation.tasks import TASKS

TEST_WORDINGS = 2

OPEN_DRAWER = {
    "lexical": [
        "Pull the drawer open.",
        "Slide the drawer out.",
        "Open up the drawer.",
        "Pull out the cabinet drawer.",
        "Draw the drawer out.",
        "Tug the drawer open.",
    ],
    "syntactic": [
        "Could you open the drawer?",
        "The drawer needs to be opened.",
        "What you have to do is open the drawer.",
        "There is a drawer; open it.",
        "It is the drawer that you should open.",
        "Opening the drawer is your task.",
    ],
    "goal": [
        "The drawer should end up open.",
        "Make sure the drawer is fully open.",
        "Leave the drawer all the way out.",
        "I want the drawer wide open.",
        "When you finish, the drawer must stand open.",
        "The goal is a drawer that is out as far as it goes.",
    ],
    "chinese": [
        "开一下抽屉。",
        "往外拉抽屉。",
        "把抽屉抽出来。",
        "让抽屉敞开着。",
        "抽屉需要被打开。",
        "你能帮我把抽屉拽开吗？",
        "抓住把手，把抽屉拖出来。",
        "最后抽屉要是开着的。",
        "打开抽屉。",
        "把抽屉拉开。",
        "请把抽屉拉出来。",
        "将抽屉完全打开。",
        "帮我拉开柜子的抽屉。",
        "让抽屉处于打开的状态。",
    ],
}

CLOSE_DRAWER = {
    "lexical": [
        "Push the drawer closed.",
        "Slide the drawer in.",
        "Shut the drawer.",
        "Push in the cabinet drawer.",
        "Press the drawer shut.",
        "Shove the drawer closed.",
    ],
    "syntactic": [
        "Could you close the drawer?",
        "The drawer needs to be closed.",
        "What you have to do is close the drawer.",
        "There is a drawer; close it.",
        "It is the drawer that you should close.",
        "Closing the drawer is your task.",
    ],
    "goal": [
        "The drawer should end up closed.",
        "Make sure the drawer is fully shut.",
        "Leave the drawer all the way in.",
        "I want the drawer tightly closed.",
        "When you finish, the drawer must be shut.",
        "The goal is a drawer that is in as far as it goes.",
    ],
    "chinese": [
        "关一下抽屉。",
        "往里推抽屉。",
        "把抽屉合起来。",
        "让抽屉闭合着。",
        "抽屉需要被合上。",
        "你能帮我把抽屉推进去吗？",
        "顶住把手，把抽屉收回去。",
        "最后抽屉要是关着的。",
        "关上抽屉。",
        "把抽屉推回去。",
        "请把抽屉关好。",
        "将抽屉完全关闭。",
        "帮我合上柜子的抽屉。",
        "让抽屉处于关闭的状态。",
    ],
}

BLOCK_TO_MAT = {
    "lexical": [
        "Place the red cube on the {colour} mat.",
        "Set the red block on the {colour} pad.",
        "Move the red cube onto the {colour} circle.",
        "Lay the red brick on the {colour} mat.",
        "Deposit the red cube on the {colour} disc.",
        "Transfer the red block to the {colour} coaster.",
    ],
    "syntactic": [
        "Could you put the red block on the {colour} mat?",
        "On the {colour} mat, put the red block.",
        "The red block needs to be put on the {colour} mat.",
        "Take the block that is red and put it on the mat that is {colour}.",
        "It is on the {colour} mat that you should put the red block.",
        "Putting the red block on the {colour} mat is your task.",
    ],
    "goal": [
        "The red block should end up on the {colour} mat.",
        "Make sure the red block is resting on the {colour} mat.",
        "Leave the {colour} mat with the red block on it.",
        "I want the red block sitting on the {colour} mat.",
        "When you finish, the {colour} mat must be under the red block.",
        "The goal is a {colour} mat with the red block on top.",
    ],
    "chinese": [
        "放一下红块，放在{chinese}垫上。",
        "往{chinese}垫子上摆红色方块。",
        "把红色立方体搬到{chinese}区域。",
        "让红色方块待在{chinese}垫子上。",
        "红色方块需要被挪到{chinese}圆圈里。",
        "你能帮我把红色小块搁到{chinese}垫子上吗？",
        "抓住红色物块，把它放置于{chinese}垫面。",
        "最后{chinese}垫子上要有红色方块。",
        "把红色方块放到{chinese}垫子上。",
        "请将红色积木放在{chinese}的垫子上。",
        "拿起红方块，放到{chinese}圆垫上。",
        "将红色方块移到{chinese}垫子上。",
        "帮我把红色的积木摆到{chinese}圆垫上面。",
        "让红色方块最后停在{chinese}的垫子上。",
    ],
}

DRAWER_NEAR_MISSES = {
    "object": ["{Verb} the window.", "{Verb} the jar.", "{Verb} the oven door."],
    "negation": ["Do not {verb} the drawer.", "You must never {verb} the drawer."],
}

BLOCK_NEAR_MISSES = {
    "object": ["Put the spoon on the {colour} mat.", "Put the red ball on the {colour} mat."],
    "place": [
        "Put the red block beside the {colour} mat.",
        "Put the red block in the {colour} box.",
    ],
    "reverse": [
        "Take the red block off the {colour} mat.",
        "Lift the red block away from the {colour} mat.",
    ],
    "roles": [
        "Put the {colour} mat on the red block.",
        "Cover the red block with the {colour} mat.",
    ],
    "negation": [
        "Do not put the red block on the {colour} mat.",
        "The red block must not go on the {colour} mat.",
    ],
}

# For each task: its rewordings, its near misses, and the words to fill their blanks with.
WORDINGS: dict[str, tuple[dict[str, list[str]], dict[str, list[str]], dict[str, str]]] = {
    "drawer-open": (OPEN_DRAWER, DRAWER_NEAR_MISSES, {"verb": "open", "Verb": "Open"}),
    "drawer-close": (CLOSE_DRAWER, DRAWER_NEAR_MISSES, {"verb": "close", "Verb": "Close"}),
    "block-to-blue": (BLOCK_TO_MAT, BLOCK_NEAR_MISSES, {"colour": "blue", "chinese": "蓝色"}),
    "block-to-yellow": (BLOCK_TO_MAT, BLOCK_NEAR_MISSES, {"colour": "yellow", "chinese": "黄色"}),
}


def wording_rows() -> list[dict[str, object]]:
    """The rows of `wordings.csv`."""
    rows: list[dict[str, object]] = []
    for task in TASKS:
        rewordings, near_misses, blanks = WORDINGS[task.name]
        for by_type, tested in ((rewordings, TEST_WORDINGS), (near_misses, 1)):
            rows += [
                {
                    "instruction": task.instruction,
                    "wording": wording.format(**blanks),
                    "type": wording_type,
                    "split": "train" if place < len(wordings) - tested else "test",
                    "author": "model-written",
                    "same_task": "yes" if by_type is rewordings else "no",
                }
                for wording_type, wordings in by_type.items()
                for place, wording in enumerate(wordings)
            ]
    return rows
