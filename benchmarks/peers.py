"""Other tools' ways to embed faces, as a script for the Python that has them. It imports nothing of facejax.

    python peers.py NAME FOLDER INPUT ...

FOLDER has the networks' files, and gets `NAME.npy`. The inputs are photographs, or one `.npy` file of crops. There is
a process for each core, with one thread each, which is how all these tools are fastest. It prints the seconds that the
work took once they were warm.
"""

import multiprocessing
import os
import sys
import time
from functools import partial
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"

import numpy as np

NO_FACE = np.full(128, np.nan, np.float32)
SIZES = (256, 1024, 2560)  # YuNet knows faces of 10 to 300 pixels, so a large photograph takes three searches.


def one_thread_cv2():
    import cv2

    cv2.setNumThreads(1)
    return cv2


def session(path):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])


def opencv(folder):
    cv2 = one_thread_cv2()
    detectors = {size: cv2.FaceDetectorYN.create(folder / "yunet.onnx", "", (32, 32), 0.6) for size in SIZES}
    recogniser = cv2.FaceRecognizerSF.create(folder / "sface.onnx", "")

    def search(image, size):
        scale = min(1, size / max(image.shape))
        small = cv2.resize(image, None, fx=scale, fy=scale) if scale < 1 else image
        detectors[size].setInputSize(small.shape[1::-1])
        faces = detectors[size].detect(small)[1]
        return [] if faces is None else [np.append(face[:-1] / scale, face[-1]) for face in faces]

    def embed(path):
        image = cv2.imread(path)
        sizes = SIZES if max(image.shape) > SIZES[0] else SIZES[:1]
        faces = [face for size in sizes for face in search(image, size)]
        if not faces:
            return NO_FACE
        likeliest = max(faces, key=lambda face: face[-1])
        return recogniser.feature(recogniser.alignCrop(image, likeliest))[0].copy()

    return embed


def insightface(folder, side):
    from insightface.model_zoo import SCRFD, ArcFaceONNX
    from insightface.utils.face_align import norm_crop

    cv2 = one_thread_cv2()
    detector = SCRFD(str(folder / "scrfd.onnx"), session(folder / "scrfd.onnx"))
    recogniser = ArcFaceONNX(str(folder / "sface.onnx"), session(folder / "sface.onnx"))
    recogniser.input_mean, recogniser.input_std = 0.0, 1.0  # SFace's graph does its own scaling.

    def embed(path):
        image = cv2.imread(path)
        _, landmarks = detector.detect(image, input_size=(side, side))  # The likeliest comes first.
        return recogniser.get_feat(norm_crop(image, landmarks[0]))[0] if len(landmarks) else NO_FACE

    return embed


def dlib(folder):
    import face_recognition

    def embed(path):
        image = face_recognition.load_image_file(path)
        boxes = face_recognition.face_locations(image, number_of_times_to_upsample=0)
        return face_recognition.face_encodings(image, boxes)[0] if len(boxes) == 1 else NO_FACE

    return embed


def channels_first(crop):
    return crop.transpose(2, 0, 1)[None].astype(np.float32)


def opencv_network(folder):
    network = one_thread_cv2().dnn.readNetFromONNX(str(folder / "sface.onnx"))

    def embed(crop):
        network.setInput(channels_first(crop))
        return network.forward()[0].copy()

    return embed


def onnxruntime_network(folder):
    network = session(folder / "sface.onnx")
    name = network.get_inputs()[0].name
    return lambda crop: network.run(None, {name: channels_first(crop)})[0][0]


def openvino_network(folder):
    import openvino

    # It takes bfloat16 by itself where the processor has it.
    settings = {"INFERENCE_NUM_THREADS": 1, "ENABLE_CPU_PINNING": False}
    network = openvino.Core().compile_model(folder / "sface.onnx", "CPU", settings)
    return lambda crop: network(channels_first(crop))[0][0]


PEERS = {
    "OpenCV": opencv,
    "insightface at 256 px": partial(insightface, side=256),
    "insightface at 640 px": partial(insightface, side=640),
    "dlib": dlib,
    "OpenCV's network": opencv_network,
    "onnxruntime": onnxruntime_network,
    "OpenVINO": openvino_network,
}


def start_worker(name, folder, first, ready):
    global worker
    worker = PEERS[name](folder)
    worker(first)
    ready.wait()


def work(item):
    return worker(item)


def main(name, folder, *inputs):
    items = list(np.load(inputs[0])) if inputs[0].endswith(".npy") else inputs
    context = multiprocessing.get_context("fork")
    cores = os.process_cpu_count()
    ready = context.Barrier(cores + 1, timeout=120)
    with context.Pool(cores, start_worker, (name, Path(folder), items[0], ready)) as pool:
        ready.wait()
        started = time.perf_counter()
        embeddings = pool.map(work, items, chunksize=1 + len(items) // 100)
        print(time.perf_counter() - started)
    np.save(Path(folder, f"{name}.npy"), embeddings)


if __name__ == "__main__":
    main(*sys.argv[1:])
