"""own_data.py GROUP: writes files with pandas, NumPy, h5py and webdataset, and prints cases.

A case has --set flags, and either the file of the tensors that those libraries read, or parts of
the error that is due.
"""

import io
import json
import pickle
import sys
import tarfile
import warnings
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

RANDOM = np.random.default_rng(0)
CASES = []


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {toml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(toml, value)) + "]"
    return json.dumps(value, ensure_ascii=False)


def case(path, args, error=None, validation=None, **expected):
    """`expected` has the tensors of the training set, or with `validation` of that set."""
    keys = [f"train_dataset={toml({'path': path, 'args': args})}"]
    if validation:
        keys.append(f"validation_dataset={toml({'path': path, 'args': validation})}")
    entry = {"keys": keys, "set": "validation" if validation else "train"}
    if error:
        entry["error"] = error
    else:
        entry["expected"] = f"expected-{len(CASES)}.safetensors"
        save_file(
            {name: np.array(array, order="C") for name, array in expected.items()},
            entry["expected"],
        )
    CASES.append(entry)


def cut(file, keep):
    whole = Path(file).read_bytes()
    Path(f"cut-{file}").write_bytes(whole[:keep])
    return f"cut-{file}"


def frame(rows, cities=("Zürich", 'a, "b"\nc', "Oslo")):
    import pandas as pd

    table = pd.DataFrame(
        {
            "age": RANDOM.integers(18, 90, rows),
            "income": RANDOM.normal(5e4, 2e4, rows).round(2),
            "time": 1.7e9 + RANDOM.integers(0, 100, rows),
            "same": 0.1,
            "member": RANDOM.random(rows) < 0.5,
            "city": RANDOM.choice(cities, rows),
            "label": RANDOM.choice(["yes", "no", "maybe"], rows),
        }
    )
    table.loc[1, "income"] = table.loc[2, "city"] = None
    return table


def encoded(train, table):
    from sklearn.preprocessing import StandardScaler

    numbers = ["age", "income", "time", "same", "member"]
    scaled = (
        StandardScaler().fit(train[numbers].astype(float)).transform(table[numbers].astype(float))
    )
    hot = [table["city"] == city for city in sorted(train["city"].dropna().unique())]
    return {
        "input": np.column_stack([np.nan_to_num(scaled), *hot]).astype("f4"),
        "target": np.searchsorted(sorted(train["label"].unique()), table["label"]),
    }


def tables():
    import pandas as pd

    def like(file, **more):
        case("data.Table", {"file": file, "target": "label"}, **(more or encoded(train, train)))

    frame(60).to_csv("plain.csv", index=False)
    train = pd.read_csv("plain.csv")
    like("plain.csv")
    train.to_csv("indexed.tsv", sep="\t")
    like("indexed.tsv")
    train.astype({"city": "category"}).to_parquet("plain.parquet", row_group_size=25)
    like("plain.parquet")
    train.set_index(pd.Index(range(0, 120, 2), name="id").astype(str)).to_parquet("ids.parquet")
    like("ids.parquet")
    body = train.rename(columns={"label": " Label"}).to_csv(
        index=False, sep=";", decimal=",", lineterminator="\r\n"
    )
    Path("sheet.csv").write_bytes(f"\ufeffSurvey 2024;;;;;;\r\n\r\n{body};;;;;;\r\n \r\n".encode())
    like("sheet.csv")
    train.assign(income=train["income"].map("{:,.2f}".format)).to_csv("grouped.csv", index=False)
    like("grouped.csv")

    other = frame(9, ["Oslo", "Bern"]).assign(label="yes", note="extra")
    other[other.columns[::-1]].rename(columns=str.upper).to_parquet("other.parquet")
    args = {"file": "plain.csv", "target": "label"}
    case("data.Table", args, validation=args | {"file": "other.parquet"}, **encoded(train, other))

    train[:20].to_csv("first.csv", index=False)
    train[20:].to_parquet("rest.parquet")
    parts = [
        {"path": "data.Table", "args": args | {"file": f}} for f in ("first.csv", "rest.parquet")
    ]
    case("data.Concat", {"datasets": parts}, **encoded(train, train))

    raw = {"file": "plain.csv", "features": ["age"], "scale": "none"}
    ages = train[["age"]].to_numpy("f4")
    known = train.dropna(subset="income")
    case(
        "data.Table",
        raw | {"target": ["income", "same"]},
        input=known[["age"]].to_numpy("f4"),
        target=known[["income", "same"]].to_numpy("f4"),
    )
    case(
        "data.Table",
        raw | {"target": "member", "extra": ["same"]},
        input=ages,
        target=train["member"].to_numpy("i8"),
        same=train["same"].to_numpy("f4"),
    )
    case(
        "data.Table",
        raw | {"target": "time", "target_type": "real"},
        input=ages,
        target=train[["time"]].to_numpy("f4"),
    )


def bad_tables():
    def bad(text, *error, **args):
        file = f"bad-{len(CASES)}.csv"
        Path(file).write_bytes(text if isinstance(text, bytes) else text.encode())
        case("data.Table", {"file": file, "target": "y"} | args, [file + error[0], *error[1:]])

    bad("", ": it is empty")
    bad("a,y\n\n", ": it has no rows")
    bad('a,y\n"1\n",0\n\n2,1,7\n3,0\n', ":5: this row has 3 cells, and the header has 2")
    bad("a,b,y\n1,2,0\n3,4,1\n5,", ":4: this row has 2 cells", "truncated")
    bad('a,y\n1,no\n2,"yes\n3,no\n', ":3: a quote opens a cell")
    bad("a,y\n1,0\n\n2,1\n3O,0\n", ':5: "3O" in the column "a" is not a number')
    bad("a,y\n2024-01-02,0\n2024-01-03,1\n", ':2: "2024-01-02"', "categorical")
    bad("a;y\n1.234;0\n5.678;1\n", ':2: "1.234"', "set decimal")
    bad("a;v;y\n1,126;1.2;0\n", ':2: "1,126"', "set decimal", ignore=["v"])
    bad("a,y\n" + "".join(f"{n},0\n?,1\n?,0\n" for n in range(10)), ':3: "?"', "missing_values")
    bad("a,y\n1,0\ninf,1\n", ':3: the column "a" is infinite')
    bad("a,y\n1,1\n2,-1\n", ":3: -1", "categorical")
    bad("a,y\n1,0\n,1\n", ':3: the column "a" has no value', on_missing="stop")
    bad("a,label\n1,0\n", ': it has no column "y"; its header has "a", "label"')
    bad("a,a,y\n1,2,0\n", ': columns 1 and 2 are both called "a"')
    bad("a,y\nx,0\nw,1\nv,1\n", ': the column "a" has 3 different texts', max_categories=2)
    bad("a,y\nZürich,0\n".encode("latin-1"), ":2: a cell", "UTF-8")
    bad("a,y\n1,0\n".encode("utf-16"), ": it is in UTF-16")
    frame(60).to_parquet("t.parquet")
    case("data.Table", {"file": cut("t.parquet", 999), "target": "label"}, ["truncated"])
    Path("a.csv").write_text("a,y\n1,no\n2,yes\n")
    Path("b.csv").write_text("a,y\n1,no\n2,Yes\n")
    args = {"file": "a.csv", "target": "y"}
    case(
        "data.Table",
        args,
        ['b.csv:3: the training set has no class "Yes"'],
        args | {"file": "b.csv"},
    )


def arrays():
    import h5py

    listed, expected = [], {}

    def add(file, values, key=None):
        name = f"a{len(listed)}"
        listed.append(
            {"name": name, "file": file, "dtype": "float64"} | ({"key": key} if key else {})
        )
        expected[name] = values.astype("f8")

    with h5py.File("all.h5", "w", userblock_size=512) as store:
        for code in ["b1", "u1", "u2", "u4", "u8", "i1", "i2", "i4", "i8", "f2", "f4", "f8"]:
            values = RANDOM.normal(0, 90, (11, 3, 2))
            values = (
                values > 0 if code == "b1" else abs(values) if "u" in code else values
            ).astype(code)
            for order, name in (("<", code), (">", f"big-{code}")):
                stored = values.astype(order + code)
                np.save(name, stored)
                np.save(f"f-{name}", np.asfortranarray(stored))
                store[f"plain/{name}"] = stored
                store.create_dataset(
                    name, data=stored, chunks=(4, 2, 1), compression="gzip", shuffle=True
                )
                add(f"{name}.npy", values)
                add(f"f-{name}.npy", values)
                add("all.h5", values, f"/plain/{name}")
                add("all.h5", values, name)
            save_file({"first": np.ones(3, "u1"), "x": values}, f"{code}.safetensors")
            add(f"{code}.safetensors", values, "x")
        unwritten = store.create_dataset("unwritten", (11, 2), "f4", fillvalue=7)
        add("all.h5", unwritten[:], "unwritten")
        store["linked"] = h5py.ExternalLink("far.h5", "x")
    with h5py.File("far.h5", "w") as store:
        store["x"] = values
    add("all.h5", values, "linked")
    np.savez("plain.npz", other=np.ones(2), x=np.asfortranarray(values))
    np.savez_compressed("packed.npz", values)
    add("plain.npz", values, "x")
    add("packed.npz", values)
    np.save("y", np.arange(11, dtype="u2"))
    listed += [
        {"name": "input", "file": "u1.npy", "scale": 0.5},
        {"name": "target", "file": "y.npy"},
    ]
    case(
        "data.Arrays",
        {"arrays": listed},
        **expected,
        input=np.load("u1.npy").astype("f4") / 2,
        target=np.arange(11),
    )


def large_arrays():
    """Past the size that is held in memory. The first value of each row is its index."""
    import h5py

    values = RANDOM.integers(0, 4, (300, 60_000), dtype="i1").astype("f4")
    values[:, 0] = np.arange(300)
    np.save("c", values.astype(">f4"))
    np.save("f", np.asfortranarray(values))
    np.savez("z", pad=np.ones(3), x=values)
    with h5py.File("h.h5", "w") as store:
        store.create_dataset(
            "x", data=values, chunks=(7, 9000), compression="gzip", compression_opts=1
        )
    files = {"input": "h.h5", "c": "c.npy", "f": "f.npy", "x": "z.npz"}
    listed = [{"name": name, "file": file} for name, file in files.items()]
    case("data.Arrays", {"arrays": listed}, **dict.fromkeys(files, values))


def bad_arrays():
    import h5py
    import torch

    def bad(file, *error, **more):
        listed = [{"name": "input", "file": file} | more, {"name": "target", "file": "y.npy"}]
        case("data.Arrays", {"arrays": listed}, [file, *error])

    values = RANDOM.random((50, 40))
    np.save("y", np.arange(50))
    np.save("x", values)
    np.savez("x", a=values, b=values)
    save_file({"x": values}, "x.safetensors")
    with h5py.File("x.h5", "w") as store:
        store["group/x"] = values
        store.create_dataset("lzf", data=values, compression="lzf")
        store["words"] = ["a"] * 50
    for file in ("x.npy", "x.npz", "x.safetensors", "x.h5"):
        bad(cut(file, 9000), "truncated")
    bad("x.npz", "say with key", '"a", "b"')
    bad("x.h5", 'no array "x"', '"group/x"', key="x")
    bad("x.h5", "lzf", "gzip", key="lzf")
    bad("x.h5", "not plain integers or reals", key="words")
    np.save("ragged", np.array([[1], [2, 3]] * 25, dtype=object))
    bad("ragged.npy", "pickled")
    Path("list.pkl").write_bytes(pickle.dumps(values))
    bad("list.pkl", "pickle")
    torch.save(torch.ones(50), "x.pt")
    bad("x.pt", "pickle")
    np.save("short", values[:49])
    bad("short.npy", "has 49 samples", "has 50")
    bad("x.npy", "whole numbers", dtype="int64")
    np.save("none", values[:0])
    bad("none.npy", "no values")
    Path("twice.npy").write_bytes(2 * Path("x.npy").read_bytes())
    bad("twice.npy", "bytes after its array")
    damaged = bytearray(Path("x.npz").read_bytes())
    damaged[999] ^= 1
    Path("flipped.npz").write_bytes(damaged)
    bad("flipped.npz", "damaged", key="a")


def sound(length):
    import soundfile

    file = io.BytesIO()
    soundfile.write(file, RANDOM.uniform(-1, 1, length), 8000, format="FLAC")
    return file.getvalue()


def shards():
    import soundfile
    import webdataset
    from PIL import Image

    with webdataset.ShardWriter("s-%03d.tar", maxcount=4, verbose=0) as writer:
        for index in range(10):
            picture = Image.fromarray(RANDOM.integers(0, 256, (6, 5, 3), dtype="u1"))
            writer.write(
                {
                    "__key__": f"földer.1/{'long' * 30}{index}",
                    "jpg" if index % 2 else "png": picture,
                    "cls": index % 3,
                    "depth.npy": np.asfortranarray(RANDOM.random((2, 3))),
                    "json": {
                        "meta": {"box": [index, 1 if index else 0.5]},
                        "kind": "ba"[index % 2],
                    },
                    "flac": sound(100 + index),
                }
            )
    samples = list(webdataset.WebDataset("s-{000..002}.tar", shardshuffle=False).decode("torchrgb"))
    images = np.stack([sample.get("jpg", sample.get("png")) for sample in samples])
    clips = [soundfile.read(io.BytesIO(sample["flac"]), dtype="float32")[0] for sample in samples]
    fields = [
        {"name": "input", "extension": ["jpg", "png"]},
        {"name": "target", "extension": "cls"},
        {"name": "depth", "extension": "depth.npy", "dtype": "same"},
        {"name": "box", "extension": "json", "key": "meta.box"},
        {"name": "kind", "extension": "json", "key": "kind", "classes": ["a", "b"]},
        {"name": "audio", "extension": "flac", "pad_dim": -1},
    ]
    expected = {
        "input": images,
        "target": [sample["cls"] for sample in samples],
        "depth": [sample["depth.npy"] for sample in samples],
        "box": np.array([sample["json"]["meta"]["box"] for sample in samples], "f4"),
        "kind": ["ab".index(sample["json"]["kind"]) for sample in samples],
        "audio": [np.pad(clip, (0, 109 - len(clip))) for clip in clips],
        "audio_length": [len(clip) for clip in clips],
    }
    # The second finds the indices that the first has kept.
    for files in ("s-{000..002}.tar", "s-*.tar"):
        case("data.Shards", {"files": files, "fields": fields, "cache_dir": "cache"}, **expected)
    with webdataset.TarWriter("plain.tar") as writer:
        for index, image in enumerate(images):
            writer.write({"__key__": str(index), "tiff": tiff(image), "cls": index})
    case(
        "data.Shards",
        {"files": "plain.tar", "cache_dir": "cache"},
        input=images,
        target=np.arange(10),
    )


def tiff(image):
    from PIL import Image

    file = io.BytesIO()
    Image.fromarray((image * 255).round().astype("u1").transpose(1, 2, 0)).save(file, "TIFF")
    return file.getvalue()


def bad_shards():
    def pack(file, members, mode="w"):
        with tarfile.open(file, mode, format=tarfile.USTAR_FORMAT) as tar:
            for name, content in members:
                info = tarfile.TarInfo(name)
                info.size = len(content)
                tar.addfile(info, io.BytesIO(content))
        return file

    def bad(file, *error, **args):
        case("data.Shards", {"files": file, "cache_dir": "cache"} | args, [file, *error])

    file = io.BytesIO()
    np.save(file, np.ones(200))
    good = [
        (f"{n}.{end}", text)
        for n in range(3)
        for end, text in (("npy", file.getvalue()), ("cls", b"1"))
    ]
    pack("good.tar", good)
    bad(cut("good.tar", 1000), "truncated")
    Path("even.tar").write_bytes(Path("good.tar").read_bytes()[:3584])
    bad("even.tar", "truncated")
    bad(pack("packed.tar.gz", good, "w:gz"), "gzip; unpack it")
    bad(pack("none.tar", []), "no samples")
    bad(pack("lacks.tar", good[:-1]), '"2" has no member for "target"')
    bad(pack("word.tar", [*good[:-1], ("2.cls", b"cat")]), '"cat" is not a whole number')
    bad(pack("broken.tar", [("0.jpg", b"no"), ("1.jpg", b"no")]), "not JPEG", "nor could")
    bad(
        pack("pickled.tar", [("0.pyd", b".")]),
        "pickle",
        fields=[{"name": "input", "extension": "pyd"}],
    )
    bad(
        pack("ragged.tar", [("0.json", b"[[1, 2], [3]]")]),
        "lists are of unequal lengths",
        fields=[{"name": "input", "extension": "json"}],
    )
    bad("absent-*.tar", "no tar file")


def scores():
    """Prints one case, with the scores of scikit-learn."""
    from scipy.special import softmax
    from sklearn import metrics

    size = 101
    tensors = {"input": np.zeros(size)}
    keys, expected = [], {}

    def add(path, pair, value, **args):
        name = f"{pair}-{path}-{'-'.join(map(str, args.values()))}".replace(".", "")
        args |= {"output": f"{pair}_output", "target": f"{pair}_target"}
        keys.append(f"metrics.{name}={toml({'path': 'std.' + path, 'args': args})}")
        expected[name] = value

    def pair(name, shape, target):
        # Few distinct values, so there are many ties.
        output = RANDOM.integers(-2, 3, (size, *shape)) / 2
        tensors.update({f"{name}_output": output, f"{name}_target": target})
        return output, target

    counted = {
        "F1": metrics.f1_score,
        "IoU": metrics.jaccard_score,
        "Precision": metrics.precision_score,
        "Recall": metrics.recall_score,
    }
    ranked = {"AUROC": metrics.roc_auc_score, "AveragePrecision": metrics.average_precision_score}
    for width in (1, 2):
        output, target = pair(f"binary{width}", (width,), RANDOM.integers(0, 2, size))
        logit = output[:, 0] if width == 1 else output[:, 1] - output[:, 0]
        for path, score in ranked.items():
            add(path, f"binary{width}", score(target, logit))
        for path, score in counted.items():
            add(path, f"binary{width}", score(target, logit > 0))
        add(
            "F1",
            f"binary{width}",
            metrics.f1_score(target, logit > 0, average="macro"),
            average="macro",
        )
        add("F1", f"binary{width}", metrics.f1_score(target, logit > np.log(7 / 3)), threshold=0.7)
        add("Accuracy", f"binary{width}", metrics.accuracy_score(target, logit > 0))

    # Class 3 is guessed and never true, and class 4 is neither.
    output, target = pair("classes", (5,), RANDOM.integers(0, 3, size))
    output[:, 4] = -9
    output[:50] += RANDOM.normal(0, 0.1, (50, 5)).astype("f2")
    output[50:] = output[RANDOM.integers(0, 50, size - 50)]
    labels, truth = pair("labels", (4,), RANDOM.integers(0, 2, (size, 4)) * [1, 1, 1, 0])
    for average in ("macro", "weighted", "micro"):
        present = 5 if average == "micro" else 3
        for path, score in ranked.items():
            hot, shares = np.eye(5)[target][:, :present], softmax(output, 1)[:, :present]
            add(path, "classes", score(hot, shares, average=average), average=average)
            # Without positives, scikit-learn's area under the ROC curve is NaN.
            kept = 3 if path == "AUROC" and average != "micro" else 4
            add(
                path,
                "labels",
                score(truth[:, :kept], labels[:, :kept], average=average),
                average=average,
            )
        for path, score in counted.items():
            add(path, "classes", score(target, output.argmax(1), average=average), average=average)
            add(path, "labels", score(truth, labels > 0, average=average), average=average)

    output, target = pair("masks", (3, 4, 5), RANDOM.choice([0, 1, 2, -100], (size, 4, 5)))
    kept = target >= 0
    add(
        "IoU", "masks", metrics.jaccard_score(target[kept], output.argmax(1)[kept], average="macro")
    )

    reals = {
        "MAE": metrics.mean_absolute_error,
        "RMSE": metrics.root_mean_squared_error,
        "R2": metrics.r2_score,
    }
    far, _ = pair("far", (1,), 1e7 + RANDOM.integers(0, 4, size))
    far += 1e7 + 1
    pair("columns", (3,), RANDOM.integers(0, 9, (size, 3)) * [1.0, 0.25, 0])
    for name in ("far", "columns"):
        for path, score in reals.items():
            add(path, name, score(tensors[f"{name}_target"], tensors[f"{name}_output"]))

    np.savez("scored", **tensors)
    listed = [{"name": name, "file": "scored.npz", "dtype": "same"} for name in tensors]
    dataset = toml({"path": "data.Arrays", "args": {"arrays": listed}})
    CASES.append(
        {
            "keys": [*keys, f"train_dataset={dataset}", f"validation_dataset={dataset}"],
            "scores": expected,
        }
    )


def masks():
    import torch
    from PIL import Image
    from torchvision.transforms import InterpolationMode
    from torchvision.transforms.v2 import functional

    inputs, targets = [], []
    for folder in ("images", "palette", "colour", "grey"):
        Path(folder, "a").mkdir(parents=True)
    for index in range(3):
        pixels = RANDOM.integers(0, 256, (13, 10 + index, 3), dtype="u1")
        classes = RANDOM.choice(np.array([0, 1, 2, 255], "u1"), pixels.shape[:2])
        Image.fromarray(pixels).save(f"images/a/{index}.bmp")
        Image.fromarray(classes).save(f"grey/a/{index}_mask.tif")
        mask = Image.fromarray(classes)
        mask.putpalette([0, 0, 0, 255, 0, 0, 0, 0, 128] + [9] * 759)
        mask.save(f"palette/a/{index}.png")
        mask.convert("RGB").save(f"colour/a/{index}.png")
        inputs.append(functional.resize(torch.tensor(pixels).permute(2, 0, 1), [8, 8]) / 255)
        small = functional.resize(
            torch.tensor(classes)[None], [8, 8], InterpolationMode.NEAREST_EXACT
        )[0].long()
        targets.append(small.masked_fill(small == 255, -100))
    args = {"images": "images", "num_classes": 3, "size": 8, "ignore_values": [255]}
    expected = {"input": np.stack(inputs), "target": np.stack(targets)}
    path = "vision.Segmentation"
    case(path, args | {"masks": "palette"}, **expected)
    case(path, args | {"masks": "grey", "mask_suffix": "_mask"}, **expected)
    colours = {"mask_values": [0, 0xFF0000, 0x80], "ignore_values": [0x090909]}
    case(path, args | {"masks": "colour"} | colours, **expected)
    case(path, args | {"masks": "palette", "ignore_values": []}, ["0.png has the value 255"])
    case(path, args | {"masks": "colour"}, ["has the colour 0x"])
    case(path, args | {"masks": "grey"}, ["0.bmp has no mask"])


def predicted_masks():
    """Prints how each mask in out/ compares with PyTorch's from the scores in scores/."""
    import torch
    from PIL import Image

    for file in sorted(Path("images/a").iterdir()):
        line = Path(f"scores/{file.stem}.jsonl").read_text()
        scores = torch.tensor(json.loads(line)["output"])[None]
        size = Image.open(file).size[::-1]
        scores = torch.nn.functional.interpolate(scores, size, mode="bilinear")[0].numpy()
        expected = scores.argmax(0) if len(scores) > 1 else scores[0] > 0
        mask = np.array(Image.open(f"out/{file.stem}.png"))
        CASES.append({"equal": np.array_equal(mask, expected), "classes": len(np.unique(mask))})


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    globals()[sys.argv[1]]()
    json.dump(CASES, sys.stdout)
