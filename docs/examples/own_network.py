"""Train a network and a loss of your own, and use the result in every command.

    python own_network.py PEOPLE OUT
    facejax verify a.jpg b.jpg --model OUT --plugin own_network.py

PEOPLE has a subfolder of photographs for each person.
"""

import sys
from dataclasses import dataclass

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax

import facejax


@facejax.register_network("small_cnn")
class SmallCNN(nn.Module):
    """Three convolutions and a dense layer. Faces come as batch × height × width × 3, from 0 to 255."""

    features: int = 64

    @nn.compact
    def __call__(self, faces, train=False):
        x = faces / 127.5 - 1
        for width in (16, 32, 64):
            x = nn.Conv(width, (3, 3), strides=2, use_bias=False)(x)
            x = nn.BatchNorm(use_running_average=not train, momentum=0.9)(x)
            x = nn.relu(x)
        x = nn.Dropout(0.2, deterministic=not train)(x.reshape(len(x), -1))
        return nn.Dense(self.features)(x)


@facejax.register_loss("proxy")
@dataclass(frozen=True)
class ProxyLoss(facejax.Loss):
    """Draw each face towards a learned point for its person, and away from everybody else's."""

    temperature: float = 0.1

    def init(self, key, embeddings, people):
        return {"proxies": jax.random.normal(key, (people, embeddings.shape[-1]))}

    def __call__(self, embeddings, labels, context):
        cosines = optax.cosine_similarity(embeddings[:, None], context.params["proxies"], epsilon=1e-9)
        loss = optax.softmax_cross_entropy_with_integer_labels(cosines / self.temperature, labels)
        return loss.mean(), {"accuracy": jnp.mean(cosines.argmax(1) == labels)}


def main(people, out):
    """Train on most of the people, and set the thresholds on the others."""
    facejax.speed_up()
    faces = facejax.face_set(people, crop=facejax.crop_template("arcface", (48, 48)))
    training, held_out = facejax.split_by_person(faces, share=0.25)
    model = facejax.new_model(SmallCNN(), faces.crop)
    model = facejax.train(model, training, steps=300, loss=ProxyLoss(), sampler=facejax.PhotoSampler(64))
    model = facejax.calibrate(held_out, model)
    print(facejax.save_model(model, out))


if __name__ == "__main__":
    main(*sys.argv[1:])
