//! The rows that draw.

mod assets;
mod flat;
mod frame;
mod interface;
mod lit;
mod passes;
mod scene;

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use scoria_bench::kernels::Size;
use scoria_harness::{Gpu, Pipeline};

pub use self::flat::{PAPER, Sprite, sprites};
pub use self::frame::Frame;
pub use self::lit::sheets;
use self::scene::Scene;
pub use self::scene::frame_size;
use crate::workload::{Batch, Workload, make_new, timed};

type Build = fn(&Gpu, Size) -> Scene<'_>;

pub const SCENES: &[(&str, Build)] = &[
    ("overdraw", flat::overdraw),
    ("textures", lit::textures),
    ("triangles", lit::triangles),
    ("maths", flat::maths),
    ("multisampling", lit::multisampling),
    ("draws", lit::draws),
    ("stencil_clips", flat::stencil_clips),
    ("deferred", passes::deferred),
    ("shadows", passes::shadows),
    ("interface", interface::interface),
    ("bloom", passes::bloom),
    ("foliage", lit::foliage),
];

/// The SPIR-V of a file in `scenes/`, after what all of them declare.
macro_rules! shader {
    ($name:literal . $stage:ident) => {{
        let source = concat!(
            include_str!("../../scenes/common.glsl"),
            include_str!(concat!("../../scenes/", $name, ".", stringify!($stage)))
        );
        scoria_harness::shader::stage(stringify!($stage), "vulkan1.1", source)
    }};
}
use shader;

/// A scene, drawn again and again.
pub struct Frames<'g> {
    batch: Batch<'g>,
    pipelines: Vec<Pipeline<'g>>,
    scene: Scene<'g>,
    /// Whether each run starts from new shader modules, and times everything from their creation on.
    is_always_first: bool,
    picture: Option<Frame>,
}

impl<'g> Frames<'g> {
    pub fn steady(scene: Scene<'g>) -> Self {
        scene.erase();
        Self {
            batch: Batch::new(scene.gpu, |_| {}),
            pipelines: Vec::new(),
            scene,
            is_always_first: false,
            picture: None,
        }
    }

    pub fn first(scene: Scene<'g>) -> Self {
        Self { is_always_first: true, ..Self::steady(scene) }
    }

    fn draw(&mut self) -> Duration {
        if self.pipelines.is_empty() {
            self.pipelines = self.scene.pipelines();
            self.batch.commands.rerecord(|commands| self.scene.record(commands, &self.pipelines));
        }
        self.batch.run()
    }
}

impl Workload for Frames<'_> {
    fn run(&mut self) -> Duration {
        if !self.is_always_first {
            return self.draw();
        }
        self.pipelines.clear();
        self.scene.modules().for_each(|spirv| make_new(spirv));
        timed(|| _ = self.draw())
    }

    /// Another driver judges the first picture. Any later one must be the same.
    fn check(&mut self) -> Result<()> {
        self.scene.erase();
        self.draw();
        let picture = self.scene.picture();
        ensure!(*self.picture.get_or_insert_with(|| picture.clone()) == picture, "the picture has changed");
        Ok(())
    }

    fn save(&self, path: &Path) -> Result<()> {
        self.picture.as_ref().context("nothing was drawn")?.save(path)
    }
}
