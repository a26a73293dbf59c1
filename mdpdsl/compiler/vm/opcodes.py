"""The machine's instructions and the layout of its memory.

An instruction is (operation, a, b, c). Operands are addresses in one memory of 64-bit words, read
as integers or reals, unless a comment says otherwise. Results go to `a`. The interpreter relies on
the order of the groups below.

The machine runs its code once for each *node*: a state, or a point between two blocks of a step. A
node has *rows*, one for each available action, and a row has an *entry* for each outcome. An
*option* is a value with a weight, which a draw has yet to try.
"""

# Moves and jumps.
MOVE = 0
LOAD = 1  # a = the table at address b, at the index in c
JUMP = 2  # to instruction a
CALL = 3  # like JUMP, and b = the next instruction
JUMP_TO = 4  # the instruction in b
SWITCH = 5  # jump by the value b; at c: low, count, and an instruction for each and for any other
SIEVE = 6  # a = the bits common to the number c of words; at b: the table and index of each
NEXT_CASE = 7  # clear the lowest bit of b and jump by it, through the table at c

# Compare b with c, and jump to instruction a.
IF_EQUAL = 8
IF_UNEQUAL = 9
IF_LESS = 10
IF_AT_MOST = 11
IF_EQUAL_REAL = 12
IF_UNEQUAL_REAL = 13
IF_LESS_REAL = 14
IF_AT_MOST_REAL = 15
REPEAT = 16  # if b is less than c, add one to it and jump to instruction a

# Common arithmetic. An overflow is a fault.
ADD = 17
SUBTRACT = 18
MULTIPLY = 19
MIN = 20
MAX = 21
CLAMP = 22  # a = b, raised to c and then lowered to the word after c
ADD_REAL = 23
MULTIPLY_REAL = 24
TO_REAL = 25
BOUNDS = 26  # fault unless 0 <= b < c
PLACE = 27  # a = the place of b among consecutive keys, or -1; at c: low, count, table or 0

# Variables, rows and options.
GET = 28  # the number c of variables from the frame to a onwards; b holds the first's field
SET = 29  # the field that a holds = b; a fault if b is outside the field's domain
PUT = 30  # a = the bits of a that are in b, and those of c
GAIN = 31  # add b to the row's expected gain in the channel numbered a
OPTION = 32  # push the value b with the probability c
NEXT_NODE = 33  # start on the next node
ROW = 34  # open a row for the action b with the number c of arguments; after it, go on at a
CHECK_SUM = 35  # check the pushed options; if the number a is 1, push `else` with the value b

# Rarer operations.
SEARCH = 36  # like PLACE; at c: count, tolerance, sorted keys, their places
SEARCH_REAL = 37
FLOOR_DIVIDE = 38
MODULO = 39
POWER = 40
FLOOR = 41
ROUND = 42
SUBTRACT_REAL = 43
DIVIDE = 44
FLOOR_DIVIDE_REAL = 45
MODULO_REAL = 46
POWER_REAL = 47
MIN_REAL = 48
MAX_REAL = 49
FUNCTION = 50  # a = the function numbered c in `operations.REAL_FUNCTIONS`, of b
DRAW = 51  # push the options of the distribution numbered a; at b: its arguments; at c: a draw site
FAIL = 52

# These end by resuming the next open outcome.
EMIT = 53  # add the frame's state to the row; if the number a is 1, go straight on instead
BRANCH = 54  # run the rest once per pushed option, with its value in a; if a is 0, jump to it
FORK = 55  # like BRANCH, for the stored options between the addresses in b and c
MERGE = 56  # wait at the site at a for outcomes that no later instruction can tell from this one
BACKTRACK = 57

# A de Bruijn sequence: times 0 or any positive power of two, its top six bits are different.
DE_BRUIJN = 0x07EF3AE369961512
CASE_TABLE_LENGTH = 64

# Why the machine stopped.
RUNNING, DONE, PAUSED, LOG_FULL, POOL_FULL, HEAP_FULL, GRAPH_FULL, FAULT = range(8)

# The machine's own registers. Address 0 is never a register.
(
    PC,
    STATUS,
    NODE,
    FIRST_NODE,  # It has claimed the nodes from this one to just before END_NODE.
    END_NODE,
    DEPTH,  # Of those nodes in the search; the root's is 1.
    WORK,  # Instructions run and words logged for them.
    ROWS,  # How many it has ever opened.
    AFTER_ROW,  # The instruction to go on at when the row is finished; 0 outside a row.
    ROW_LOG,  # Where the log of rows starts,
    ROW_TOP,  # and where its next record goes.
    ENTRY_LOG,
    ENTRY_TOP,
    CHOICE,  # The newest open choice on the heap, or 0.
    OPTIONS,  # Where the pushed options start.
    TOP,  # The first free word of the heap.
    HEAP,
    HEAP_RESERVE,  # The most heap that everything but DRAW can need.
    POOLED,  # How many outcomes are in the merge pool,
    WAITING,  # and how many of those have yet to go on.
    SITE,  # No merge site before this one has outcomes waiting.
    MERGE_KEY,  # Where a pooled outcome's key is put together.
    MERGE_WIDTH,
    ARGUMENTS,  # Where the action's arguments are.
    KEY_WIDTH,
    ACTION_WIDTH,
    ROW_WIDTH,
    FRAME_WIDTH,
    GAIN_SUMS,  # Where each channel's gain sum is.
    # How far to follow tails, as in `TailPlan`.
    TAIL_CUT,
    KEEPS_GRAPH,
    # The most by which any one draw was not listed as written, as probabilities.
    CUT_MASS,  # It was left out, and might have had other gains or next states.
    LOST_MASS,  # It was left out, and might have had other next states.
    MISPLACED_MASS,  # It was given to the wrong one of the listed outcomes.
    LONGEST_PRODUCT,  # The most ratios that were multiplied together for one draw's weights.
    PROBABILITY,  # Of the outcome in hand.
    # The frame is all that an outcome changes and backtracking restores: the next state's key,
    # then bookkeeping, then the outcome's own gains if they are kept. The node's key follows it.
    FRAME,
) = range(1, 38)

# A variable's field: where it sits in a key, and how codes map to values.
WORD, SHIFT, MASK, SIZE, LOW, VALUES, FIELD_LENGTH = range(7)

# An open choice, followed by the frame to restore.
PREVIOUS, CURSOR, LAST, DESTINATION, RESUME, WEIGHT, CHOICE_LENGTH = range(7)

# A merge site, followed by the addresses of its live registers, and then of those kept to be shown.
FIRST_WAITING, NEXT_SITE, SITE_RESUME, LIVE_COUNT, KEPT_COUNT, SITE_LENGTH = range(6)
MOST_KEPT = 4

# A draw site: the value from which all have the same next state, and the same gains as well.
SAME_STATE_FROM, SAME_OUTCOME_FROM = range(2)

# The site of a continuous law's DRAW. After the edges, which start and end at infinity, come the
# cells' probabilities for the last two arguments.
CELL_COUNT, LAST_FIRST, LAST_SECOND, CELL_EDGES = range(4)

# A channel's gain sum. The first four are for the latest row with a gain, and the rest for all.
(
    SUM_ROW,
    SUM,
    SUM_ERROR,  # What rounding has taken from SUM.
    SUM_SIZE,  # The sum of the terms' sizes.
    LARGEST_SUM_SIZE,
    LARGEST_GAIN,  # Before it was multiplied by its probability.
    SUM_LENGTH,
) = range(7)

# A logged row, which goes on with the action's arguments and ends with the gains, last first.
# A logged entry is a probability and a frame.
ROW_NODE, ROW_ENTRIES, ROW_ACTION = range(3)

# In place of an action, for rows that have none.
PLAIN = -1
MARK = -2  # A state's mark comes before its pairs, and holds its final reward.
TERMINAL = 1  # The row of a mark has MARK - (TERMINAL if terminal) - (TARGET if a target).
TARGET = 2
