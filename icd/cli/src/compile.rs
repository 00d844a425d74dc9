//! `scoria compile`

use std::fs;
use std::io::{Cursor, Write};
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail, ensure};
use ash::vk;
use clap::ValueEnum;
use scoria_core::abi::draw::Varyings;
use scoria_core::abi::{BufferBinding, BufferDescriptor, DescriptorTable, Isa, MAX_DESCRIPTOR_SETS, gen9};
use scoria_core::caps::{self, Capabilities, Features};
use scoria_core::format::Format;
use scoria_core::kernels::image::{ImageBinding, ImageDescriptor};
use scoria_core::kernels::raster::{Attribute, ColourTarget, FragmentStage, Stage, VertexStage};
use scoria_core::pipeline::{self, Debug, Request, Source};
use scoria_core::spirv::{self, ExecutionModel};
use vulkan_scoria::listing::{disassemble, statistics};

const SPIRV_MAGIC: u32 = 0x0723_0203;

#[derive(clap::Args)]
pub struct Arguments {
    /// The instruction set; the host need not have it
    #[arg(long)]
    target: Target,
    /// What to write
    #[arg(long)]
    emit: Emit,
    /// With `--emit stats`: write one JSON object
    #[arg(long)]
    json: bool,
    /// The entry point of a SPIR-V module
    #[arg(long, value_name = "NAME", default_value = "main")]
    entry: String,
    /// Write here in place of standard output
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,
    /// A SPIR-V binary, or IR text
    file: PathBuf,
}

#[derive(Clone, Copy, ValueEnum)]
enum Target {
    Avx512,
    Avx2,
    Imci,
    Gen9,
}

impl Target {
    fn device(self) -> (Isa, Capabilities) {
        let skylake = gen9::Target { robust: false, ..gen9::Target::new(gen9::Part::Skylake) };
        match self {
            Self::Avx512 => (Isa::Avx512, caps::CPU),
            Self::Avx2 => (Isa::Avx2, caps::CPU),
            Self::Imci => (Isa::Imci, caps::PHI),
            Self::Gen9 => (Isa::Gen9(skylake), caps::gen9::capabilities(&skylake)),
        }
    }
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Emit {
    /// The optimised IR, as text
    Ir,
    /// The machine code, disassembled
    Asm,
    /// The machine code and its constants
    Bin,
    /// Sizes and counts, one name=value a line
    Stats,
}

pub fn run(arguments: &Arguments, out: &mut impl Write) -> Result<()> {
    ensure!(!arguments.json || arguments.emit == Emit::Stats, "--json is only for --emit stats");
    let file = arguments.file.display();
    let bytes = fs::read(&arguments.file).with_context(|| format!("cannot read {file}"))?;
    let product = compile_file(arguments, &bytes).with_context(|| file.to_string())?;
    match &arguments.output {
        Some(path) => fs::write(path, product).with_context(|| format!("cannot write {}", path.display())),
        None => Ok(out.write_all(&product)?),
    }
}

fn compile_file(arguments: &Arguments, bytes: &[u8]) -> Result<Vec<u8>> {
    if bytes.starts_with(&SPIRV_MAGIC.to_le_bytes()) || bytes.starts_with(&SPIRV_MAGIC.to_be_bytes()) {
        let words = ash::util::read_spv(&mut Cursor::new(bytes)).context("the SPIR-V module is cut short")?;
        return compile_module(arguments, &words);
    }
    let (text, ..) = encoding_rs::UTF_8.decode(bytes);
    if text.contains('\0') {
        bail!("this is neither a SPIR-V binary nor IR text");
    }
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    compile(arguments, Source::IrText(&text)).map_err(|error| match () {
        () if text.contains("#version") => anyhow!("this is GLSL; make SPIR-V of it first, with glslangValidator -V"),
        () if text.contains("OpMemoryModel") => anyhow!("this is SPIR-V assembly; assemble it first, with spirv-as"),
        () => error,
    })
}

fn compile_module(arguments: &Arguments, words: &[u32]) -> Result<Vec<u8>> {
    let (_, device) = arguments.target.device();
    let options = spirv::Options {
        model: spirv::model_of(words, arguments.entry.as_bytes()).unwrap_or(ExecutionModel::GLCompute),
        entry_point: arguments.entry.as_bytes(),
        specialization: &|_| None,
        binding: &|set, binding| assumed_binding(&device, set, binding),
        image_binding: &|set, binding| assumed_image_binding(&device, set, binding),
        image_states: &|_, _| Default::default(),
        accepts: &|capability| device.accepts(capability),
        max_group_size: device.max_group_size,
        max_invocations: device.max_invocations,
        max_shared_bytes: device.max_shared_bytes,
        watch: None,
    };
    let stage = match options.model {
        ExecutionModel::GLCompute => return compile(arguments, Source::Spirv { words, options }),
        ExecutionModel::Vertex => assumed_vertex_stage(),
        ExecutionModel::Fragment => assumed_fragment_stage(),
        other => bail!("{other:?} shaders are not supported"),
    };
    ensure!(device.features.contains(Features::DRAWING), "this target takes only compute shaders");
    compile(arguments, Source::Stage { shader: Some((words, options)), stage: &stage })
}

/// Each location has four floats in a buffer of its own, and the fragment shader reads every varying.
fn assumed_vertex_stage() -> Stage {
    let format = Format::of(vk::Format::R32G32B32A32_SFLOAT.as_raw() as u32);
    let attribute =
        |location| format.map(|format| Attribute { format, binding: location as u32, offset: 0, divisor: None });
    Stage::Vertex(VertexStage { attributes: std::array::from_fn(attribute), varyings: Varyings([0b1111; _]) })
}

/// Each target has four bytes to a pixel, with no blending and no tests.
fn assumed_fragment_stage() -> Stage {
    let format = Format::of(vk::Format::R8G8B8A8_UNORM.as_raw() as u32);
    Stage::Fragment(FragmentStage {
        colours: [format.map(|format| ColourTarget { format, write_mask: 0b1111, blend: None }); _],
        sample_mask: u32::MAX,
        ..FragmentStage::default()
    })
}

/// A file has no pipeline layout. In this one, binding `n` starts at descriptor `n` and holds an array of any length.
fn assumed_binding(device: &Capabilities, set: u32, binding: u32) -> Option<BufferBinding> {
    let set = u8::try_from(set).ok().filter(|&set| usize::from(set) < MAX_DESCRIPTOR_SETS)?;
    let count = device.max_set_descriptors.checked_sub(binding).filter(|&count| count > 0)?;
    Some(BufferBinding {
        table: DescriptorTable::Set(set),
        offset: binding * size_of::<BufferDescriptor>() as u32,
        count,
    })
}

/// Images and samplers are compiled in the general form, which reads their state at run time.
fn assumed_image_binding(device: &Capabilities, set: u32, binding: u32) -> Option<ImageBinding> {
    let BufferBinding { count, .. } = assumed_binding(device, set, binding)?;
    Some(ImageBinding { set: set as u8, offset: binding * size_of::<ImageDescriptor>() as u32, count })
}

fn compile(arguments: &Arguments, source: Source) -> Result<Vec<u8>> {
    let (isa, _) = arguments.target.device();
    let debug = match arguments.emit {
        Emit::Ir => Debug::VALIDATE | Debug::IR,
        Emit::Asm => Debug::VALIDATE | Debug::ASSEMBLY,
        Emit::Bin | Emit::Stats => Debug::VALIDATE,
    };
    let request = Request { source, isa, debug, is_memory_padded: true };
    let mut size = request.workspace_bytes();
    loop {
        let (mut workspace, mut listing) = (Vec::<u8>::new(), String::new());
        workspace.try_reserve_exact(size).with_context(|| format!("cannot get {} MiB to compile in", size >> 20))?;
        match pipeline::compile(&request, workspace.spare_capacity_mut(), &mut listing) {
            Err(error) => size = error.larger_workspace(size).ok_or(error)?,
            Ok(kernel) => {
                return Ok(match arguments.emit {
                    Emit::Ir => listing.into(),
                    Emit::Asm if matches!(isa, Isa::Gen9(_)) => listing.into(),
                    Emit::Asm => disassemble(&kernel, isa).into(),
                    Emit::Bin => kernel.code.into(),
                    Emit::Stats if arguments.json => {
                        let figures = statistics(&kernel, isa).map(|(name, _, figure)| (name, figure));
                        format!("{:#}\n", serde_json::Value::from_iter(figures)).into()
                    }
                    Emit::Stats => {
                        statistics(&kernel, isa).map(|(name, _, figure)| format!("{name}={figure}\n")).concat().into()
                    }
                });
            }
        }
    }
}
