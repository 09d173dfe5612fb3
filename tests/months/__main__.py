import argparse
import logging
import sys
import time
from collections import Counter

from .service import DAYS, USERS, play

parser = argparse.ArgumentParser(description=f"Each seed plays {USERS} conversations of {DAYS} days on one host.")
parser.add_argument("--seeds", type=int, default=1000 // USERS, help="how many")
parser.add_argument("--first", type=int, default=0, help="the first seed")
parser.add_argument("--tell", metavar="USER", help="print all that happens to this user, such as user0")
args = parser.parse_args()
logging.disable(logging.WARNING)

total, found = Counter(), 0
for seed in range(args.first, args.first + args.seeds):
    problems, tally = play(seed, args.tell)
    total, found = total + tally, found + len(problems)
    for problem in problems[:5]:
        print(problem, flush=True)
print(", ".join(f"{count:,} {name}" for name, count in sorted(total.items())))
print(f"{found} problems, in {time.process_time():.0f} s of CPU time")
sys.exit(found > 0)
