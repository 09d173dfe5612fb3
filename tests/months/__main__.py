import argparse
import gc
import logging
import sys
import time
import traceback
from collections import Counter

from .service import DAYS, USERS, play

parser = argparse.ArgumentParser(description=f"Each seed plays {USERS} conversations of {DAYS} days on one host.")
parser.add_argument("--seeds", type=int, default=1000 // USERS, help="how many")
parser.add_argument("--first", type=int, default=0, help="the first seed")
parser.add_argument("--tell", metavar="USER", help="print all that happens to this user, such as user0")
args = parser.parse_args()
logging.disable(logging.WARNING)
gc.freeze()
gc.set_threshold(20_000)

total, failed = Counter(), []
for seed in range(args.first, args.first + args.seeds):
    try:
        problems, tally = play(seed, args.tell)
    except KeyboardInterrupt:
        print(f"Interrupted at seed {seed}.")
        break
    except Exception:
        traceback.print_exc()
        problems, tally = [f"crashed (seed {seed})"], Counter()
    total, failed = total + tally, failed + [seed] * bool(problems)
    for problem in problems[:3]:
        print(problem, flush=True)
    if (seed + 1) % 25 == 0:
        print(f"{total['conversations']} conversations so far, in {time.process_time():.0f} s of CPU time", flush=True)
print(", ".join(f"{count:,} {name}" for name, count in sorted(total.items())))
print(f"Seeds with problems: {failed or 'none'}, in {time.process_time():.0f} s of CPU time")
sys.exit(bool(failed))
