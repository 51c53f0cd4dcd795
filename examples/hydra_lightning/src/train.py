"""A Lightning app with the layout of lightning-hydra-template. It knows nothing of tuner.

python src/train.py -m hparams_search=optuna hydra/sweeper=tuner
"""

import hydra
import lightning
from hydra.utils import instantiate


@hydra.main(version_base="1.3", config_path="../configs", config_name="train.yaml")
def main(cfg):
    lightning.seed_everything(cfg.seed)
    model, data = instantiate(cfg.model), instantiate(cfg.data)
    trainer = instantiate(cfg.trainer, logger=[instantiate(one) for one in cfg.logger.values()])
    trainer.fit(model, datamodule=data)
    name = cfg.get("optimized_metric")
    return trainer.callback_metrics[name].item() if name else None


if __name__ == "__main__":
    main()
