//! Compiles a pipeline's shader. One that uses images or dynamic fixed function is kept, and compiled for each set of
//! states that it meets.

use core::cell::{Cell, RefCell};
use core::hash::{BuildHasher, BuildHasherDefault};
use std::hash::DefaultHasher;
use std::sync::{Arc, Mutex};

use ash::vk;
use scoria_core::abi::Isa;
use scoria_core::command::{BindKernel, SetUse};
use scoria_core::format::Format;
use scoria_core::kernels::image::{AddressMode, ImageBinding, KnownStates, SamplerState, States, ViewState};
use scoria_core::kernels::raster::{self, Linkage};
use scoria_core::pipeline::{Debug, Kernel, Source};
use scoria_core::spirv::{ExecutionModel, Options};

use super::{Capture, Device, PipelineLayout, number};
use crate::allocator::{Allocator, Array};
use crate::listing::{disassemble, statistics};
use crate::variants::{Code, Variants};
use crate::watch::{Account, Subject};
use crate::{Result, lock};

/// Past this many descriptors, a shader's others get the general form.
pub const MAX_SPECIALISED: usize = 32;
/// A longer array that the shader indexes as it runs is not searched for a state that all its elements share.
const MAX_SEARCHED: u32 = 16;

/// One element of a binding, or with `None` all of them.
pub type Descriptors = (ImageBinding, Option<u32>);

#[derive(Clone, Copy)]
pub struct Stage<'a> {
    pub words: &'a [u32],
    pub entry_point: &'a [u8],
    pub constants: &'a [vk::SpecializationMapEntry],
    pub constant_data: &'a [u8],
    pub layout: &'a PipelineLayout,
    pub isa: Isa,
    /// `None` for a compute shader.
    pub fixed: Option<&'a raster::Stage>,
    /// Of its pipeline.
    pub flags: vk::PipelineCreateFlags,
}

impl<'a> Stage<'a> {
    /// For a fragment stage with no shader.
    pub fn absent(layout: &'a PipelineLayout, isa: Isa) -> Self {
        let flags = vk::PipelineCreateFlags::empty();
        Self { words: &[], entry_point: &[], constants: &[], constant_data: &[], layout, isa, fixed: None, flags }
    }

    fn model(&self) -> ExecutionModel {
        match self.fixed {
            None => ExecutionModel::GLCompute,
            Some(raster::Stage::Vertex(_)) => ExecutionModel::Vertex,
            Some(raster::Stage::Fragment(_)) => ExecutionModel::Fragment,
        }
    }

    fn capture(&self, device: &Device) -> Result<Option<Box<Capture>>> {
        use vk::PipelineCreateFlags as Flags;
        if !self.flags.intersects(Flags::CAPTURE_STATISTICS_KHR | Flags::CAPTURE_INTERNAL_REPRESENTATIONS_KHR) {
            return Ok(None);
        }
        let (isa, general) = (self.isa, |_, _| States::default());
        let list = |debug| {
            self.compile(device, None, debug, &general, &|| false, |kernel, _, listing| {
                let is_x86 = debug == Debug::ASSEMBLY && matches!(isa, Isa::Avx512 | Isa::Avx2 | Isa::Imci);
                Ok((statistics(kernel, isa), if is_x86 { disassemble(kernel, isa) } else { listing.into() }))
            })
        };
        let (statistics, ir) = list(Debug::IR)?;
        let mut texts = vec![("IR", "After the passes that all targets share", ir)];
        if self.flags.contains(Flags::CAPTURE_INTERNAL_REPRESENTATIONS_KHR) && !matches!(isa, Isa::Interpreter { .. }) {
            texts.push(("Assembly", "The machine code, in Intel's syntax", list(Debug::ASSEMBLY)?.1));
        }
        Ok(Some(Box::new(Capture { statistics, texts })))
    }

    fn compile<T>(
        &self,
        device: &Device,
        subject: Option<&Subject>,
        listed: Debug,
        image_states: KnownStates,
        knows_enough: &dyn Fn() -> bool,
        place: impl FnOnce(&Kernel, SetUse, &str) -> Result<T>,
    ) -> Result<T> {
        let (used, layout, capabilities) = (Cell::new(SetUse::default()), self.layout, &device.adapter().capabilities);
        let options = Options {
            model: self.model(),
            entry_point: self.entry_point,
            specialization: &|id| {
                let constant = self.constants.iter().find(|constant| constant.constant_id == id)?;
                self.constant_data.get(constant.offset as usize..)?.get(..constant.size)
            },
            binding: &|set, number| {
                let binding = layout.buffer_binding(set, number)?;
                used.update(|used| used.with(binding, layout.sets[set as usize].is_partially_bound));
                Some(binding)
            },
            image_binding: &|set, number| {
                layout
                    .image_binding(set, number)
                    .inspect(|binding| used.update(|used| used.with(binding.as_buffers(), true)))
            },
            image_states,
            accepts: &|capability| capabilities.accepts(capability),
            max_group_size: capabilities.max_group_size,
            max_invocations: capabilities.max_invocations,
            max_shared_bytes: capabilities.max_shared_bytes,
            watch: subject.and_then(|subject| subject.watch),
        };
        let source = match self.fixed {
            None => Source::Spirv { words: self.words, options },
            Some(stage) if self.words.is_empty() && self.entry_point.is_empty() => {
                Source::Stage { shader: None, stage }
            }
            Some(stage) => Source::Stage { shader: Some((self.words, options)), stage },
        };
        let mut request = device.request(self.isa, source);
        if !listed.is_empty() {
            request.debug = listed;
        }
        device.compile(
            &request,
            subject.and_then(|subject| subject.account.as_deref()),
            knows_enough,
            |kernel, listing| {
                subject.inspect(|subject| _ = subject.group_size.set(kernel.info.group_size));
                place(kernel, used.get(), listing)
            },
        )
    }
}

pub struct Shader {
    pub kernels: Kernels,
    pub model: ExecutionModel,
    pub subgroup_size: u32,
    pub subject: Option<Arc<Subject>>,
    pub capture: Option<Box<Capture>>,
}

#[expect(clippy::large_enum_variant, reason = "a box would not use the application's allocator")]
pub enum Kernels {
    Fixed(Code),
    Specialised(Specialised),
}

pub struct Specialised {
    /// What a key gives the states of.
    pub descriptors: Array<Descriptors>,
    pub own: Form,
    /// Those that commands have asked for, in the order of their hashes. Each is alone in its array, so that it stays put.
    others: Mutex<Array<(u64, Array<Form>)>>,
    allocator: Allocator,
    words: Array<u32>,
    entry_point: Array<u8>,
    constants: Array<vk::SpecializationMapEntry>,
    constant_data: Array<u8>,
    layout: PipelineLayout,
    isa: Isa,
    linkage: Linkage,
    subject: Option<Arc<Subject>>,
}

/// A shader's kernels for one state of the fixed function around it. It lasts as long as its pipeline.
pub struct Form {
    /// At most one.
    fixed: Array<raster::Stage>,
    variants: Variants<States>,
}

impl Form {
    fn new(allocator: Allocator, fixed: Option<&raster::Stage>) -> Result<Self> {
        Ok(Self { fixed: Array::collect(allocator, fixed.copied())?, variants: Variants::new(allocator) })
    }

    pub fn fixed(&self) -> Option<&raster::Stage> {
        self.fixed.first()
    }
}

impl Shader {
    pub fn linkage(&self) -> &Linkage {
        match &self.kernels {
            Kernels::Fixed(code) => &code.linkage,
            Kernels::Specialised(shader) => &shader.linkage,
        }
    }

    pub fn specialised(&self) -> Option<&Specialised> {
        if let Kernels::Specialised(shader) = &self.kernels { Some(shader) } else { None }
    }

    fn of(stage: Stage, kernels: Kernels, subject: Option<Arc<Subject>>) -> Self {
        Self { kernels, model: stage.model(), subgroup_size: stage.isa.subgroup_size(), subject, capture: None }
    }

    pub fn new(device: &Device, allocator: Allocator, stage: Stage) -> Result<Self> {
        Self::examine(device, allocator, stage, false)
    }

    /// One whose fixed function commands have a say in. Nothing is compiled until it is wanted.
    pub fn variable(device: &Device, allocator: Allocator, stage: Stage) -> Result<Self> {
        Self::examine(device, allocator, stage, true)
    }

    fn examine(device: &Device, allocator: Allocator, stage: Stage, is_variable: bool) -> Result<Self> {
        // This first compile finds the shader's faults, and which descriptors matter. Any cheap states will do for them.
        let plain =
            Format::of(number(vk::Format::R32_SFLOAT)).map(|format| ViewState::new(&format, ViewState::IDENTITY, 1));
        let cheap = States { view: plain.unwrap_or_default(), sampler: SamplerState::new([AddressMode::Repeat; 3]) };
        let asked = RefCell::new(heapless::Vec::<Descriptors, MAX_SPECIALISED>::new());
        let states = |binding: ImageBinding, element: Option<u32>| {
            let is_steady = !stage.layout.sets[usize::from(binding.set)].may_change_while_pending;
            let (mut asked, descriptors) = (asked.borrow_mut(), (binding, element));
            let is_worthwhile = is_steady && (element.is_some() || binding.count <= MAX_SEARCHED);
            if is_worthwhile && (asked.contains(&descriptors) || asked.push(descriptors).is_ok()) {
                cheap
            } else {
                States::default()
            }
        };
        // Gen9's own passes may yet refuse the shader. Any other code made for these states would be thrown away.
        let is_final = || !is_variable && asked.borrow().is_empty();
        let knows_enough = || !is_final() && !matches!(stage.isa, Isa::Gen9(_));
        let subject = device.watcher.subject(stage.model(), stage.words)?;
        let place = |kernel: &Kernel, used, _: &str| {
            Ok((kernel.linkage, is_final().then(|| device.place(kernel, used, account_of(&subject))).transpose()?))
        };
        let kernels = match stage.compile(device, subject.as_deref(), Debug::empty(), &states, &knows_enough, place)? {
            (_, Some(code)) => Kernels::Fixed(code),
            (linkage, None) => Self::deferred(allocator, stage, &asked.into_inner(), linkage, subject.clone())?,
        };
        Ok(Self { capture: stage.capture(device)?, ..Self::of(stage, kernels, subject) })
    }

    /// The same shader in other fixed function. Nothing is compiled until it is wanted.
    pub fn twin(&self, allocator: Allocator, stage: Stage) -> Result<Self> {
        let descriptors = self.specialised().map_or(&[][..], |shader| &shader.descriptors);
        let kernels = Self::deferred(allocator, stage, descriptors, *self.linkage(), self.subject.clone())?;
        Ok(Self::of(stage, kernels, None))
    }

    fn deferred(
        allocator: Allocator,
        stage: Stage,
        descriptors: &[Descriptors],
        linkage: Linkage,
        subject: Option<Arc<Subject>>,
    ) -> Result<Kernels> {
        Ok(Kernels::Specialised(Specialised {
            descriptors: Array::copy_of(allocator, descriptors)?,
            own: Form::new(allocator, stage.fixed)?,
            others: Mutex::new(Array::new(allocator)),
            allocator,
            words: Array::copy_of(allocator, stage.words)?,
            entry_point: Array::copy_of(allocator, stage.entry_point)?,
            constants: Array::copy_of(allocator, stage.constants)?,
            constant_data: Array::copy_of(allocator, stage.constant_data)?,
            layout: PipelineLayout::new(allocator, stage.layout.sets.iter().map(Some))?,
            isa: stage.isa,
            linkage,
            subject,
        }))
    }
}

fn account_of(subject: &Option<Arc<Subject>>) -> Option<&Arc<Account>> {
    subject.as_ref()?.account.as_ref()
}

impl Specialised {
    pub fn form(&self, fixed: &raster::Stage) -> Result<&Form> {
        let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(fixed);
        let mut forms = lock(&self.others);
        let first = forms.partition_point(|&(other, _)| other < hash);
        let mut alike = forms[first..].iter().take_while(|&&(other, _)| other == hash);
        let found = alike.position(|(_, form)| form[0].fixed() == Some(fixed));
        if found.is_none() {
            forms.push((hash, Array::collect(self.allocator, [Form::new(self.allocator, Some(fixed))?])?))?;
            forms[first..].rotate_right(1);
        }
        // SAFETY: a form is never moved, changed or freed while its shader lives.
        Ok(unsafe { &*forms[first + found.unwrap_or(0)].1.as_ptr() })
    }

    /// `key` has the states of each of `descriptors`. Those that the kernel does not count on are then unknown in it.
    pub fn kernel(&self, device: &Device, form: &Form, key: &mut [States]) -> Result<BindKernel> {
        let Self { words, entry_point, constants, constant_data, layout, isa, subject, .. } = self;
        let stage =
            Stage { words, entry_point, constants, constant_data, fixed: form.fixed(), ..Stage::absent(layout, *isa) };
        form.variants.get(
            key,
            |_| States::default(),
            |key| {
                let states_of = |descriptors| {
                    self.descriptors.iter().position(|&known| known == descriptors).map(|index| key[index])
                };
                let states = |binding, element| states_of((binding, element)).unwrap_or_default();
                let place = |kernel: &Kernel, used, _: &str| device.place(kernel, used, account_of(subject));
                stage.compile(device, subject.as_deref(), Debug::empty(), &states, &|| false, place)
            },
        )
    }
}
