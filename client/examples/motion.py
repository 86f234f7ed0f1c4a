"""Prints where something moves in each video, and saves the first such frame: motion.py SOURCE...

A source is a file, or a camera's URL. The snapshot of the first one is motion-0.jpg.
"""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cubatch

WATCH = (
    "convert=gray,resize=480x270:area,blur=5,background=0.05,threshold=25,dilate=3,"
    "boxes:min=20[motion];when=motion,convert=rgb,encode=jpeg[snapshot]"
)


def watch(gpu: cubatch.Connection, number: int, source: str) -> bool:
    """Returns whether it reached the video's end."""
    has_saved = False
    try:
        for frame, result in gpu.map_video(WATCH, source, with_info=True):
            for box in result["motion"]["boxes"]:
                place = "{width}x{height}+{x}+{y}".format(**box)
                sys.stdout.write(f"{number} {frame.time:.2f} {place}\n")
            if result["snapshot"] and not has_saved:
                Path(f"motion-{number}.jpg").write_bytes(result["snapshot"])
                has_saved = True
    except cubatch.Error as error:
        print(error, file=sys.stderr)
        return False
    return True


def main(sources: list[str]) -> int:
    # After Ctrl-C, the connection closes first, and that ends each thread.
    with ThreadPoolExecutor(len(sources)) as pool, cubatch.connect() as gpu:
        watchers = [pool.submit(watch, gpu, *numbered) for numbered in enumerate(sources)]
        ends = [watcher.result() for watcher in watchers]
    return 0 if all(ends) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]) if len(sys.argv) > 1 else __doc__)
