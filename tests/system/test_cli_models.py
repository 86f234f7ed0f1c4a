"""cubatch run --model, cubatch models, and what the other commands say of models."""

import json
import os
import re
import shutil
import tempfile
from pathlib import Path

import harness
from harness import CUBATCH, Daemon
from test_cli import records
from test_cli_photos import Photos, coded, picture
from test_cli_restarts import Restarting
from test_files import DRAW, np, npy, pnm

RUNTIME = os.environ.get("CUBATCH_ONNXRUNTIME", "")
MODELS = Path(os.environ.get("CUBATCH_TEST_MODELS", "absent"))
if not RUNTIME or not MODELS.is_dir():
    harness.skip_all("run this through tests/models/with_models.sh")

MATRIX = np.add.outer(np.arange(4), np.arange(3)).astype("f4")
CLASSIFY = "convert=rgb,resize=8:antialias,crop=4x4,tensor,model=colours,softmax,top=2"
COLOURS = ["red", "green", "blue"]


def rows(*shape):
    return DRAW.integers(-9, 10, shape).astype("f4")


def linear(x):
    return x @ MATRIX + np.arange(3, dtype="f4")


def tinted(channel, kind="PNG", width=12):
    """A picture in which that channel is the brightest."""
    return coded(
        picture(0, width, 9).point([40 + 200 * (n // 256 == channel) for n in range(768)]), kind
    )


def model(name):
    return MODELS / f"{name}.onnx"


class Models(Photos):
    """The operator's folder has `shared`, which is `linear_4`, and `broken`."""

    @classmethod
    def setUpClass(cls):
        directory = tempfile.TemporaryDirectory(prefix="cubatch-test-")
        cls.addClassCleanup(directory.cleanup)
        cls.shared = Path(directory.name)
        shutil.copy(model("linear_4"), cls.shared / "shared.onnx")
        (cls.shared / "broken.onnx").write_text("not a model")
        cls.daemon = Daemon("--onnxruntime", RUNTIME, "--models", cls.shared)
        cls.addClassCleanup(cls.daemon.stop)

    def apply(self, name, array, *more, pipeline=None):
        self.write("x.npy", npy(array))
        return self.through(pipeline or f"model={name}", "x.npy", "--model", model(name), *more)

    def write_photos(self, count):
        (self.folder / "photos").mkdir()
        kinds = ["PNG", "JPEG", "BMP", "PNG", "JPEG"]
        contents = [tinted(n % 3, kinds[n % 5], 9 + n) for n in range(15)]
        for n in range(count):
            self.write(f"photos/{n:04}", contents[n % 15])

    def listed(self):
        done = self.cubatch("models", "--json")
        self.assert_exit(done, 0)
        return {entry["name"]: entry for entry in json.loads(done.stdout)["models"]}

    def assert_errors(self, done, code, count, *parts):
        self.assert_exit(done, code, *parts)
        self.assertEqual(len(done.errors.splitlines()), count, done.errors)


class Running(Models):
    def test_a_folder_of_photos_is_classified_in_order_and_in_batches(self):
        self.write_photos(2000)
        self.write("photos/bad.jpg", tinted(0, "JPEG")[:300])
        self.write("classes.txt", "\n".join(COLOURS).encode())
        shutil.copy(model("colours"), self.folder)
        done = self.cubatch(
            "run", "--model", "colours.onnx", "--labels", "classes.txt", CLASSIFY, "photos/"
        )
        self.assert_errors(done, 1, 1, "bad.jpg", "cut short")
        self.assertEqual(
            [(record["input"], record["top"][0]["label"]) for record in records(done)],
            [(f"photos/{n:04}", COLOURS[n % 3]) for n in range(2000)],
        )
        entry = self.listed()["colours"]
        self.assertGreaterEqual(entry["items"], 2000)
        self.assertGreater(entry["largest_batch"], 1)

    def test_an_array_goes_whole_with_its_type_and_shape(self):
        for x in (rows(4), rows(1, 4), rows(5, 4), np.asfortranarray(rows(5, 4).astype(">f4"))):
            self.assert_gives(self.apply("linear", x), linear(x.astype("f4")))
        for x in (rows(2, 3, 4), rows(700_000), np.float32(3)):
            self.assert_gives(self.apply("any_rank", x), -x)
        x = rows(6)
        self.assert_gives(self.apply("half", x), x)
        self.assert_gives(self.apply("half", x.astype("f2")), x)
        self.assert_gives(self.apply("twice", x), np.tile(x, 2))
        x = rows(5, 4)
        self.assert_gives(self.apply("external", x), linear(x))
        self.assert_gives(self.apply("linear", x, pipeline="scale=2,model=linear"), linear(2 * x))

    def test_an_array_of_bytes_is_not_taken_for_an_image_or_a_video(self):
        for shape in [(5, 7), (5, 7, 1), (5, 7, 3), (2, 5, 7, 3)]:
            x = DRAW.integers(0, 256, shape, np.uint8)
            self.assert_gives(self.apply("widen", x), x.astype("i8"))
        self.write("a.bin", b"\1\2\3")
        made = self.through("model=widen", "a.bin", "--bytes", "--model", model("widen"))
        self.assert_gives(made, np.int64([1, 2, 3]))

    def test_frames_are_items(self):
        x = rows(5000, 4)
        for name in ("linear", "linear_1", "linear_4"):
            self.assert_gives(self.apply(name, x[:99], "--frames"), linear(x[:99]))
        self.assert_gives(self.apply("linear", x, "--frames"), linear(x))
        done = self.cubatch(
            "run",
            "--model",
            model("linear"),
            "model=linear,top=1",
            "--frames",
            "-",
            input=npy(x[:9]),
        )
        self.assertEqual(
            [(record["frame"], record["top"][0]["score"]) for record in records(done)],
            list(enumerate(linear(x[:9]).max(1))),
        )

    def test_outputs_and_stacks_have_the_models_type_and_axes(self):
        self.write("a.png", tinted(0))
        self.write("b.ppm", pnm(np.full((5, 5, 3), (40, 40, 240), np.uint8), 6))
        text = "resize=4x4,tensor[x];[x]model=colours[means];[x]model=colours:output=best[best]"
        run = ["run", "--model", model("colours"), text, "a.png", "b.ppm", "-o"]
        self.assert_exit(self.cubatch(*run, "{label}.npy", "--stack"), 0)
        self.assert_gives(np.load(self.folder / "best.npy"), np.int64([0, 2]))
        means = np.load(self.folder / "means.npy")
        np.testing.assert_allclose(means * 255, [[240, 40, 40], [40, 40, 240]], atol=0.01)
        self.assert_exit(self.cubatch(*run, "{name}-{label}.npy"), 0)
        self.assert_gives(np.load(self.folder / "b-best.npy"), np.int64(2))
        self.assert_gives(np.load(self.folder / "a-means.npy"), means[0])

    def test_names(self):
        x = rows(4)
        self.write("x.npy", npy(x))
        (self.folder / "lr=1").mkdir()
        for file, given, name in [
            ("net.v2.onnx", "net.v2.onnx", "net.v2"),
            ("my net", "my net", "my net"),
            ("a.onnx", "b=a.onnx", "b"),
            ("lr=1/c.onnx", "lr=1/c.onnx", "c"),
            ("lr=1/c.onnx", "./lr=1/c.onnx", "c"),
            ("epoch=3.onnx", "d=epoch=3.onnx", "d"),
            ("e.onnx", "shared=e.onnx", "shared"),
        ]:
            shutil.copy(model("lengths"), self.folder / file)
            self.assert_gives(self.through(f" Model = {name} ", "x.npy", "--model", given), -x)
        both = ["--model", "a.onnx", "--model", model("linear")]
        self.assert_gives(self.through("model=a,model=linear", "x.npy", *both), linear(-x))

    def test_the_operators_models_need_no_option(self):
        x = rows(4)
        self.assert_gives(self.through("model=shared", self.write("x.npy", npy(x))), linear(x))


class Errors(Models):
    def test_mistakes_in_the_option(self):
        many = [f"--model={name}=a.onnx" for name in "abcde"]
        for options, part in [
            (["--model", "a="], "NAME=FILE"),
            (["--model", "=a.onnx"], "NAME=FILE"),
            (["--model", "."], "is a folder"),
            (["--model", "x/shared.onnx", "--model", "y/shared.onnx"], "twice"),
            (many, "more than 4"),
            (["--model", "mine.onnx"], "--model shared=mine.onnx"),
        ]:
            self.assert_errors(self.cubatch("run", "model=shared,sum", "x", *options), 2, 1, part)
        done = self.cubatch("run", "stats", "x", "--model", "a.onnx")
        self.assert_errors(done, 2, 1, "no step model=a")

    def test_a_model_that_does_not_load_is_reported_once(self):
        self.write_photos(30)
        self.write("text.onnx", b"not a model")
        self.write("half.onnx", model("colours").read_bytes()[:60])
        for name in ("absent.onnx", "text.onnx", "half.onnx"):
            done = self.cubatch("run", "--model", f"colours={name}", CLASSIFY, "photos")
            self.assert_errors(done, 1, 1, name)
        done = self.cubatch("run", "tensor,model=broken,top=1", "photos")
        self.assert_errors(done, 1, 1, "broken")

    def test_no_onnx_runtime_is_reported_once(self):
        self.write_photos(30)
        with Daemon("--onnxruntime", self.folder, "--models", self.shared) as self.daemon:
            for options in ([CLASSIFY, "--model", model("colours")], ["tensor,model=shared,top=1"]):
                self.assert_errors(self.cubatch("run", *options, "photos"), 1, 1, "onnxruntime")
        del self.daemon

    def test_no_right_is_reported_once(self):
        if os.geteuid() != 0:
            self.skipTest("only root can be another user")
        self.write_photos(30)
        for path in (CUBATCH, model("colours")):
            shutil.copy(path, self.folder)
        for path in (self.folder, self.daemon.path.parent, self.daemon.path):
            path.chmod(0o777)
        command = [self.folder / "cubatch", "run", "--model", "colours.onnx", CLASSIFY, "photos"]
        done = harness.run(*command, cwd=self.folder, env=self.daemon.environment(), user=65534)
        self.assert_errors(done, 1, 1, "may not load models")

    def test_a_pipeline_that_suits_no_input_is_reported_once(self):
        self.write_photos(300)
        for text, part in [
            ("tensor,model=colours,top=1", "takes f32 (n, 3, 4, 4)"),
            ("resize=4x4,model=colours,top=1", "put tensor before it"),
            ("resize=4x4,tensor,model=colours:output=none,top=1", "only means, best"),
        ]:
            done = self.cubatch("run", "--model", model("colours"), text, "photos")
            self.assert_errors(done, 1, 2, part, "299 more")

    def test_each_wrong_input_is_named_if_another_is_right(self):
        wrong = [self.write(f"{n}.npy", npy(rows(5))) for n in range(200)]
        wrong.append(self.write("double.npy", npy(np.zeros(4))))
        self.write("good.npy", npy(rows(4)))
        done = self.cubatch("run", "model=shared,top=1", *wrong, "good.npy")
        self.assert_errors(done, 1, len(wrong), *(f" {name}: " for name in wrong), "is f64 (4)")
        self.assertEqual([record["input"] for record in records(done)], ["good.npy"])

    def test_a_file_in_the_current_folder_is_suggested(self):
        self.assertNotIn("this folder", self.cubatch("run", "model=net,sum", "x").errors)
        self.write("net.onnx", b"")
        self.assert_exit(self.cubatch("run", "model=net,sum", "x"), 2, "add --model net.onnx")
        self.assert_exit(self.cubatch("run", "model=net.onnx,sum", "x"), 2, "write model=net")


class Reports(Models):
    def test_the_list_the_status_and_the_metrics(self):
        self.assertIn("shared\n  source   operator", self.cubatch("models").stdout.decode())
        self.assertFalse(self.listed()["shared"]["loaded"])
        odd = 'a"b\\c\x9b'
        self.write("x.npy", npy(rows(7, 4)))
        self.through(f"model={odd}", "x.npy", "--frames", "--model", f"{odd}={model('linear')}")
        entry = self.listed()[odd]
        self.assertEqual(entry["items"], 7)
        text = self.cubatch("models").stdout.decode()
        for part in [
            'a"b\\c??\n  source   client',
            "  input    x: f32 (n, 4)\n  output   y: f32 (n, 3)\n",
            f"  batches  {entry['batches']}, with 7 items",
        ]:
            self.assertIn(part, text)
        sizes = re.findall(r"(\d+) of", re.search("  sizes .*", text)[0])
        self.assertEqual([int(size) for size in sizes], [n for n in entry["batch_sizes"] if n])
        self.assertRegex(
            self.cubatch("status").stdout.decode(), r"\nmodels   1, of which [01] loaded"
        )
        self.assertIn("; 0 items a second", self.cubatch("top", "-n1", "-d.01").stdout.decode())

        lines = self.cubatch("status", "--prometheus").stdout.decode().split("\n")[:-1]
        samples = [line.rpartition(" ")[::2] for line in lines if not line.startswith("#")]
        metrics = dict(samples)
        self.assertEqual(len(metrics), len(samples))
        labels = (
            f'socket="{self.daemon.path}",name="a\\"b\\\\c\x9b",source="client",id="{entry["id"]}"'
        )
        self.assertEqual(metrics[f"cubatch_model_batch_items_sum{{{labels}}}"], "7")
        port = 'index="0",input="x",type="f32",shape="n,4"'
        self.assertEqual(metrics[f"cubatch_model_input_info{{{labels},{port}}}"], "1")
        for bound in ("64", "+Inf"):
            name = f'cubatch_model_batch_items_bucket{{{labels},le="{bound}"}}'
            self.assertEqual(int(metrics[name]), entry["batches"])

    def test_the_doctor_checks_the_library_that_the_daemon_has(self):
        def finding(socket, named):
            environment = {**os.environ, "CUBATCH_ONNXRUNTIME": str(named)}
            done = harness.run(CUBATCH, "doctor", "--json", "--socket", socket, env=environment)
            return next(c for c in json.loads(done.stdout)["checks"] if c["check"] == "onnxruntime")

        self.assertEqual(finding(self.daemon.path, self.folder)["outcome"], "ok")
        self.assertEqual(finding(self.folder / "none", RUNTIME)["outcome"], "ok")
        self.assertEqual(finding(self.folder / "none", self.folder)["outcome"], "failed")

    def test_without_a_daemon_the_doctor_reads_the_services_config(self):
        (self.folder / "etc/cubatch").mkdir(parents=True)
        (self.folder / "bin").mkdir()
        shutil.copy(CUBATCH, self.folder / "bin")
        (self.folder / "bin/cubatchd").symlink_to(harness.CUBATCHD)
        self.write("etc/cubatch/cubatch.json", json.dumps({"onnxruntime": RUNTIME}).encode())
        environment = {**os.environ, "CUBATCH_ONNXRUNTIME": "", "CUBATCH_SOCKET": "none"}
        done = harness.run(self.folder / "bin/cubatch", "doctor", env=environment, cwd=self.folder)
        self.assertRegex(done.stdout.decode(), r"\nok +onnxruntime ")


class Restarts(Restarting):
    def start(self, **options):
        self.daemon = Daemon(
            "--socket", self.path, "--onnxruntime", RUNTIME, path=self.path, **options
        )

    def arguments(self):
        shutil.copy(model("linear"), self.folder)
        names = [self.write(f"{n}.npy", npy(rows(4))) for n in range(1200)]
        return ["--model", "linear.onnx", "model=linear,top=1", *names]

    def test_all_inputs_share_one_connection_and_the_model_is_loaded_again(self):
        arguments = self.arguments()
        self.assert_undisturbed(*arguments)
        process = self.begin(*arguments)
        process.stdout.read(4096)
        self.assertEqual(self.daemon.status()["clients"], 1)
        self.finish(process)

    def test_a_model_that_has_changed_meanwhile_ends_the_run(self):
        process = self.begin(*self.arguments())
        process.stdout.read(1)
        shutil.copy(model("lengths"), self.folder / "linear.onnx")
        self.restart()
        self.assertIn("linear.onnx has changed", self.finish(process, 1)[1])


if __name__ == "__main__":
    harness.main()
