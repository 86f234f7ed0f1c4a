"""Writes the cameras' clip, unless it is there. Arguments: FILE quick|full.

It is H.264 as a camera sends it: 25 frames a second, a keyframe every two seconds, and no B-frames.
"""

import subprocess
import sys
from pathlib import Path

file = Path(sys.argv[1])
size, bit_rate = ("640x360", "500k") if sys.argv[2] == "quick" else ("1920x1080", "4M")
if not file.exists():
    unfinished = file.with_suffix(".part")
    source = f"testsrc2=size={size}:rate=25,noise=alls=8:allf=t:all_seed=1,format=yuv420p"
    command = f"""ffmpeg -nostdin -v error -y -f lavfi -i {source} -frames:v 50 -c:v libx264
        -preset veryfast -g 50 -bf 0 -refs 3 -b:v {bit_rate} -maxrate {bit_rate} -bufsize {bit_rate}
        -colorspace bt709 -f h264"""
    subprocess.run([*command.split(), unfinished], check=True)
    unfinished.rename(file)
