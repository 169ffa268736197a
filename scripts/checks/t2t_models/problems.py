"""Small problems of random data, one for each kind of model. TensorFlow 1.15 runs them too."""

import os

import numpy as np
import tensorflow as tf
from tensor2tensor.data_generators import (
    generator_utils,
    image_utils,
    problem,
    text_problems,
    video_generated,
    vqa,
)
from tensor2tensor.layers.modalities import ModalityType
from tensor2tensor.utils import registry

EXAMPLES = 16
SPLITS = [{"split": "train", "shards": 1}, {"split": "eval", "shards": 1}]


class _Text:
    vocab_type = text_problems.VocabType.CHARACTER
    is_generate_per_split = True
    dataset_splits = SPLITS

    def generate_samples(self, data_dir, tmp_dir, dataset_split):
        rng = np.random.RandomState(dataset_split == "train")
        for _ in range(EXAMPLES):
            yield self.sample("".join(rng.choice(list("abcdef"), rng.randint(8, 16))))


@registry.register_problem
class ToyTranslate(_Text, text_problems.Text2TextProblem):
    def sample(self, text):
        return {"inputs": text, "targets": text[::-1]}


@registry.register_problem
class ToyLm(_Text, text_problems.Text2SelfProblem):
    def sample(self, text):
        return {"targets": text}


@registry.register_problem
class ToyClassify(_Text, text_problems.Text2ClassProblem):
    num_classes = 2

    def class_labels(self, data_dir):
        return ["no", "yes"]

    def sample(self, text):
        return {"inputs": text, "label": int("aa" in text)}


@registry.register_problem
class ToyRegress(_Text, text_problems.Text2RealProblem):
    def sample(self, text):
        return {"inputs": text, "targets": [len(text) / 16]}


@registry.register_problem
class ToyAssistant(ToyTranslate):
    """Adds the knowledge base that `neural_assistant` reads: 4 triples of 3 tokens."""

    def preprocess_example(self, example, mode, hparams):
        ones = tf.ones([4], tf.int64)
        masks = dict.fromkeys(["subject_mask", "predicate_mask", "object_mask"], tf.tile(ones, [3]))
        triples = {"encoded_triples": tf.range(2, 14, dtype=tf.int64), "triple_lens": 3 * ones}
        return {**example, **masks, **triples, "triple_labels": tf.ones([4])}

    def hparams(self, defaults, model_hparams):
        super().hparams(defaults, model_hparams)
        defaults.modality["encoded_triples"] = ModalityType.SYMBOL
        defaults.vocab_size["encoded_triples"] = defaults.vocab_size["inputs"]


@registry.register_problem
class ImageToy(image_utils.Image2ClassProblem):
    is_small, num_classes, num_channels, train_shards = True, 10, 3, 1

    def dataset_filename(self):
        return "image_toy"

    def generate_data(self, data_dir, tmp_dir, task_id=-1):
        rng = np.random.RandomState(0)
        for paths in (self.training_filepaths, self.dev_filepaths):
            images = rng.randint(256, size=(EXAMPLES, 32, 32, 3)).astype(np.uint8)
            examples = image_utils.image_generator(list(images), rng.randint(10, size=16).tolist())
            generator_utils.generate_files(examples, paths(data_dir, 1, shuffled=True))

    def preprocess_example(self, example, mode, hparams):
        example["inputs"] = tf.to_int64(tf.reshape(example["inputs"], [32, 32, 3]))
        return example


@registry.register_problem
class Img2imgToy(ImageToy):
    def preprocess_example(self, example, mode, hparams):
        image = tf.reshape(example["inputs"], [32, 32, 3])
        return {
            "inputs": image_utils.resize_by_area(image, 8),
            "targets": image_utils.resize_by_area(image, 32),
        }

    def hparams(self, defaults, model_hparams):
        defaults.modality = dict.fromkeys(["inputs", "targets"], ModalityType.IDENTITY)
        defaults.vocab_size = dict.fromkeys(["inputs", "targets"], 256)
        defaults.input_space_id = defaults.target_space_id = problem.SpaceID.IMAGE


@registry.register_problem
class ToyVqa(vqa.ImageVqav2RcnnFeatureTokens10kLabels3k):
    num_boxes, feature_dimension, num_classes, train_shards, dev_shards = 4, 8, 4, 1, 1
    dataset_splits = SPLITS

    def generator(self, data_dir, tmp_dir, dataset_split):
        for name, words in [(self.vocab_filename, "<pad> <EOS> UNK"), (self.label_filename, "")]:
            with open(os.path.join(data_dir, name), "w") as file:
                file.write("\n".join([*words.split(), *"abcd"]))
        rng = np.random.RandomState(0)
        for index in range(EXAMPLES):
            yield {
                "image/feature": rng.rand(4 * 8).tolist(),
                "image/spatial_feature": rng.rand(4 * 6).tolist(),
                "image/image_id": [index],
                "image/question_id": [index],
                "image/question": rng.randint(3, 7, size=5).tolist(),
                "image/answer": rng.randint(1, 4, size=2).tolist(),
            }


@registry.register_problem
class VideoToy(video_generated.VideoStochasticShapes10k):
    is_generate_per_split, video_length, total_number_of_frames = True, 5, 20
    dataset_splits = SPLITS

    def generate_samples(self, data_dir, tmp_dir, dataset_split):
        rng = np.random.RandomState(0)
        for index in range(self.total_number_of_frames):
            frame = rng.randint(256, size=(64, 64, 3)).astype(np.uint8)
            yield {"frame": frame, "frame_number": [index % self.video_length]}
