//! Images and samplers. As a value, each is its binding and its element: see [`Operation::call`].

use spirv::{Dim, ImageOperands as Given, Op as Spv};

use super::dispatch::{self, within};
use super::error::{Cause, Result, require};
use super::fragments::derivative;
use super::reader::Operands;
use super::translator::Translator;
use super::types::{Kind, Number};
use super::values::{MISMATCH, Numbers, WRONG_RESULT};
use crate::ir::stage::Input;
use crate::ir::{Flags, Op, Space, Type, Value};
use crate::kernels::image::{Action, Arguments, Dimension, FACES, Operation};

#[derive(Clone, Copy)]
pub(super) enum Resource {
    Sampler,
    Image(ImageType),
    /// The image's scalars, and then the sampler's.
    Sampled(ImageType),
}

#[derive(Clone, Copy)]
pub(super) struct ImageType {
    /// `None` for those that no shader can use.
    dimension: Option<Dimension>,
    is_arrayed: bool,
    is_attachment: bool,
    is_multisampled: bool,
    is_float: bool,
    is_storage: bool,
    /// Its texel is one 64-bit integer, which the image holds as two channels.
    is_wide: bool,
}

impl Resource {
    pub fn scalars(self) -> &'static [Type] {
        let both = &[Type::B64, Type::B32, Type::B64, Type::B32];
        if let Self::Sampled(_) = self { both } else { &both[..2] }
    }
}

pub(super) fn is_image_operation(op: Spv) -> bool {
    within(op, Spv::SampledImage, Spv::ImageQuerySamples) || op == Spv::ImageTexelPointer
}

pub(super) fn has_implicit_level(op: Spv) -> bool {
    use Spv::*;
    matches!(op, ImageSampleImplicitLod | ImageSampleDrefImplicitLod | ImageQueryLod)
        || matches!(op, ImageSampleProjImplicitLod | ImageSampleProjDrefImplicitLod)
}

/// An operation that is being put together.
struct Request {
    ty: ImageType,
    operation: Operation,
    arguments: Arguments,
    /// For a gather with an offset for each texel: the id of those.
    offsets: Option<u32>,
}

impl Translator<'_, '_, '_> {
    pub(super) fn resource_type(&self, op: Spv, operands: Operands) -> Result<Resource> {
        if op == Spv::TypeSampler {
            return Ok(Resource::Sampler);
        }
        let ([inner], rest) = operands.split()?;
        let inner = self.info(self.ids.ty(inner)?);
        if op == Spv::TypeSampledImage {
            let Kind::Resource(Resource::Image(ty)) = inner.kind else {
                return Cause::Invalid("an image type was expected").into();
            };
            return Ok(Resource::Sampled(ty));
        }
        let [dim, _, arrayed, multisampled, sampled] = rest.take()?;
        let is_wide = inner.number == Some((Number::Integer, Type::B64));
        let is_usable = is_wide || inner.number.is_some_and(|(_, width)| width == Type::B32);
        let dimension = match Dim::from_u32(dim).filter(|_| is_usable) {
            Some(Dim::Dim1D | Dim::DimBuffer) => Some(Dimension::Line),
            Some(Dim::Dim2D | Dim::DimRect | Dim::DimSubpassData) => Some(Dimension::Plane),
            Some(Dim::Dim3D) => Some(Dimension::Volume),
            Some(Dim::DimCube) => Some(Dimension::Cube),
            _ => None,
        };
        let is_float = inner.number.is_some_and(|(number, _)| number == Number::Float);
        let (is_arrayed, is_multisampled, is_storage) = (arrayed != 0, multisampled != 0, sampled != 1);
        let is_attachment = dim == Dim::DimSubpassData as u32;
        Ok(Resource::Image(ImageType {
            dimension,
            is_arrayed,
            is_attachment,
            is_multisampled,
            is_float,
            is_storage,
            is_wide,
        }))
    }

    /// A resource's scalars, which have the widths of its type.
    fn resource(&mut self, id: u32) -> Result<(Resource, Numbers)> {
        let ty = self.type_of(id)?;
        let Kind::Resource(resource) = self.info(ty).kind else { return Cause::Id(id, "an image or a sampler").into() };
        let scalars = self.scalars_as(id, ty)?;
        Ok((resource, self.scalars[scalars].iter().copied().collect()))
    }

    fn request_on(&self, resource: Resource, scalars: &[Value], action: Action) -> Result<Request> {
        let samples = matches!(action, Action::Sample | Action::Lod) || Action::GATHERS.contains(&action);
        let ty = match resource {
            Resource::Image(ty) if !samples => ty,
            Resource::Sampled(ty) => ty,
            _ => return Cause::Invalid("an operation lacks its image or its sampler").into(),
        };
        let dimension = ty.dimension.ok_or(Cause::Unsupported("an image of this dimension or sampled type"))?;
        let operation = Operation {
            action,
            dimension,
            is_multisampled: ty.is_multisampled,
            is_float: ty.is_float,
            compares: false,
            is_constant: !ty.is_storage,
            is_volatile: self.has_volatile,
            is_attachment: ty.is_attachment,
        };
        let arguments =
            Arguments::new(self.b, [scalars[0], scalars[1]], [scalars[scalars.len() - 2], scalars[scalars.len() - 1]]);
        Ok(Request { ty, operation, arguments, offsets: None })
    }

    fn request_for(&mut self, image: u32, action: Action) -> Result<Request> {
        let (resource, scalars) = self.resource(image)?;
        self.request_on(resource, &scalars, action)
    }

    /// Numbers at 32 bits, at least `count` of them.
    pub(super) fn words(&mut self, id: u32, wanted: Number, count: usize) -> Result<Numbers> {
        let (b, numbers) = (self.b, self.numbers(id, wanted)?);
        require(numbers.len() >= count, "an operand of an image operation has too few components")?;
        Ok(numbers.map(|number| match wanted {
            Number::Float if b.ty(number) != Type::B32 => b.convert(Op::FToF, Type::B32, number),
            _ => b.resize(number, Type::B32, true),
        }))
    }

    /// Fills the first `count` of `values`.
    fn fill(&mut self, values: &mut [Value], id: u32, wanted: Number, count: usize) -> Result {
        values[..count].copy_from_slice(&self.words(id, wanted, count)?[..count]);
        Ok(())
    }

    /// Gives all the components, since a projection has one more.
    fn take_coordinates(&mut self, request: &mut Request, id: u32, wanted: Number) -> Result<Numbers> {
        let is_cube = request.operation.dimension == Dimension::Cube;
        let axes = request.operation.dimension.axes() + usize::from(is_cube && wanted == Number::Float);
        let has_layer = request.ty.is_arrayed || (is_cube && wanted == Number::Integer);
        let numbers = self.words(id, wanted, axes + usize::from(has_layer))?;
        request.arguments.coordinates[..axes].copy_from_slice(&numbers[..axes]);
        if has_layer {
            request.arguments.layer = numbers[axes];
        }
        if request.ty.is_attachment {
            self.require_fragment()?;
            let (b, Arguments { coordinates, layer, .. }) = (self.b, &mut request.arguments);
            for (axis, coordinate) in (0..2).zip(coordinates) {
                *coordinate = b.add(b.convert(Op::FToS, Type::B32, b.stage_input(Input::FragCoord, axis)), *coordinate);
            }
            *layer = b.stage_input(Input::Layer, 0);
        }
        Ok(numbers)
    }

    /// `level` is what a level is given as.
    fn take_optional(&mut self, request: &mut Request, operands: Operands, level: Number) -> Result {
        let Some((&mask, mut rest)) = operands.0.split_first() else { return Ok(()) };
        let Request { operation, arguments, .. } = request;
        let (given, axes) = (Given::from_bits_retain(mask), operation.dimension.axes());
        operation.is_volatile |=
            given.intersects(Given::MAKE_TEXEL_AVAILABLE | Given::MAKE_TEXEL_VISIBLE | Given::VOLATILE_TEXEL);
        let bare = Given::NON_PRIVATE_TEXEL
            | Given::VOLATILE_TEXEL
            | Given::SIGN_EXTEND
            | Given::ZERO_EXTEND
            | Given::NONTEMPORAL;
        let mut next = || rest.split_off_first().copied().ok_or(Cause::Invalid("an image operand is missing"));
        for operand in (0..u32::BITS)
            .map(|bit| Given::from_bits_retain(1 << bit))
            .filter(|&operand| (given - bare).contains(operand))
        {
            let id = next()?;
            match operand {
                // Outside a fragment shader, the level that a bias moves is zero.
                Given::BIAS | Given::LOD => arguments.level = self.words(id, level, 1)?[0],
                Given::SAMPLE => arguments.level = self.words(id, Number::Integer, 1)?[0],
                Given::MIN_LOD => arguments.min_lod = self.words(id, Number::Float, 1)?[0],
                Given::GRAD if operation.action == Action::Sample => {
                    let count = axes + usize::from(operation.dimension == Dimension::Cube);
                    self.fill(&mut arguments.gradients[0], id, Number::Float, count)?;
                    self.fill(&mut arguments.gradients[1], next()?, Number::Float, count)?;
                    operation.action = Action::SampleWithGradients;
                }
                Given::CONST_OFFSET | Given::OFFSET => self.fill(&mut arguments.offset, id, Number::Integer, axes)?,
                Given::CONST_OFFSETS | Given::OFFSETS => request.offsets = Some(id),
                Given::MAKE_TEXEL_AVAILABLE | Given::MAKE_TEXEL_VISIBLE => {}
                _ => return Cause::Unknown("image operand", operand.bits()).into(),
            }
        }
        Ok(())
    }

    /// Has the checks see that a texel is inside its image.
    fn mark_texel(&self, Request { ty, operation, arguments, .. }: &Request) {
        if !self.is_checked() || ty.is_attachment {
            return;
        }
        let (b, ask) = (self.b, |action| Operation { action, ..*operation }.call(self.b, arguments).0);
        let levels = if ty.is_multisampled { Action::Samples } else { Action::Levels };
        let (size, mut bound) = (ask(Action::Size), None);
        if b.as_constant(arguments.level) != Some(0) {
            bound = self.also_below(bound, arguments.level, ask(levels)[0]);
        }
        for (axis, &len) in size.iter().enumerate().take(operation.dimension.axes()) {
            bound = self.also_below(bound, b.add(arguments.coordinates[axis], arguments.offset[axis]), len);
        }
        if operation.dimension == Dimension::Cube {
            bound = self.also_below(bound, arguments.layer, b.mul(size[2], FACES));
        } else if ty.is_arrayed {
            bound = self.also_below(bound, arguments.layer, size[2]);
        }
        self.mark(bound, Flags::empty());
    }

    /// Defines the result as the first of `results`, as many as it has.
    fn define_words(&mut self, operation: dispatch::Operation, results: &[Value]) -> Result {
        let (b, info) = (self.b, self.info(operation.ty));
        let (number, width) =
            info.number.filter(|&(number, _)| number != Number::Bool).ok_or(Cause::Invalid(WRONG_RESULT))?;
        let resized = |&word: &Value| match number {
            Number::Float if width != Type::B32 => b.convert(Op::FToF, width, word),
            _ => b.resize(word, width, false),
        };
        let results: Numbers = results.iter().take(info.scalars as usize).map(resized).collect();
        self.define(operation, &results)
    }

    pub(super) fn image_write(&mut self, operands: Operands) -> Result {
        let ([image, position, texel], optional) = operands.split()?;
        let mut request = self.request_for(image, Action::Write)?;
        require(request.ty.is_storage, "a sampled image is written")?;
        self.take_coordinates(&mut request, position, Number::Integer)?;
        let texel = if request.ty.is_wide {
            let (b, whole) = (self.b, self.b.resize(self.numbers(texel, Number::Integer)?[0], Type::B64, false));
            [whole, b.ushr(whole, 32)].map(|half| b.resize(half, Type::B32, false)).into_iter().collect()
        } else {
            self.words(texel, if request.ty.is_float { Number::Float } else { Number::Integer }, 1)?
        };
        request.arguments.texel.iter_mut().zip(texel.iter()).for_each(|(channel, &given)| *channel = given);
        self.take_optional(&mut request, optional, Number::Integer)?;
        self.mark_texel(&request);
        self.unless_helper(Space::Buffer, |this| {
            request.operation.call(this.b, &request.arguments);
            Ok(())
        })
    }

    pub(super) fn image_operation(&mut self, operation: dispatch::Operation) -> Result {
        let (b, ([image], rest)) = (self.b, operation.operands.split()?);
        let request = match operation.op {
            Spv::SampledImage => {
                let (image, sampler) = (self.resource(image)?.1, self.resource(rest.take::<1>()?[0])?.1);
                return self.define(operation, &[image[0], image[1], sampler[0], sampler[1]]);
            }
            Spv::Image => return self.resource(image).and_then(|(_, scalars)| self.define(operation, &scalars[..2])),
            Spv::ImageTexelPointer => return self.texel_pointer(operation),
            Spv::ImageQuerySamples => self.request_for(image, Action::Samples)?,
            Spv::ImageQueryLevels => self.request_for(image, Action::Levels)?,
            Spv::ImageQuerySize | Spv::ImageQuerySizeLod => {
                let mut request = self.request_for(image, Action::Size)?;
                if let Some(&level) = rest.0.first() {
                    request.arguments.level = self.words(level, Number::Integer, 1)?[0];
                }
                let (mut size, _) = request.operation.call(b, &request.arguments);
                if request.operation.dimension == Dimension::Line {
                    size[1] = size[2];
                }
                return self.define_words(operation, &size);
            }
            Spv::ImageFetch | Spv::ImageRead => {
                let (mut request, ([position], optional)) = (self.request_for(image, Action::Read)?, rest.split()?);
                self.take_coordinates(&mut request, position, Number::Integer)?;
                self.take_optional(&mut request, optional, Number::Integer)?;
                self.mark_texel(&request);
                request
            }
            Spv::ImageQueryLod => {
                self.require_fragment()?;
                let mut request = self.request_for(image, Action::Lod)?;
                // The coordinates have no layer.
                request.ty.is_arrayed = false;
                self.take_coordinates(&mut request, rest.take::<1>()?[0], Number::Float)?;
                self.take_gradients(&mut request);
                request
            }
            op if within(op, Spv::ImageSampleImplicitLod, Spv::ImageDrefGather) => self.sampling(op, image, rest)?,
            op => return Cause::Instruction(op).into(),
        };
        let mut results = match request.offsets {
            Some(offsets) => self.gather_apart(&request, offsets)?,
            None => request.operation.call(b, &request.arguments).0,
        };
        if request.ty.is_wide && request.operation.action == Action::Read {
            let [low, high] = [0, 1].map(|half| b.resize(results[half], Type::B64, false));
            (results[0], results[1]) = (b.or(low, b.shl(high, 32)), b.u32(0));
        }
        self.define_words(operation, &results)
    }

    fn sampling(&mut self, op: Spv, image: u32, operands: Operands) -> Result<Request> {
        use Spv::*;
        let (b, ([position], mut rest)) = (self.b, operands.split()?);
        let projects = within(op, ImageSampleProjImplicitLod, ImageSampleProjDrefExplicitLod);
        let compares = within(op, ImageSampleDrefImplicitLod, ImageSampleDrefExplicitLod)
            || within(op, ImageSampleProjDrefImplicitLod, ImageSampleProjDrefExplicitLod)
            || op == ImageDrefGather;
        let mut extra = 0;
        if compares || op == ImageGather {
            ([extra], rest) = rest.split()?;
        }
        let action = match op {
            ImageGather => *Action::GATHERS
                .get(self.constant_u32(extra)? as usize)
                .ok_or(Cause::Invalid("a gather names no channel"))?,
            ImageDrefGather => Action::GatherRed,
            _ => Action::Sample,
        };
        let mut request = self.request_for(image, action)?;
        let Operation { dimension, is_multisampled, is_float, .. } = request.operation;
        let gathers_plane = action == Action::Sample || dimension.axes() == 2;
        require(gathers_plane && !is_multisampled && (is_float || !compares), "this image cannot be sampled so")?;
        let all = self.take_coordinates(&mut request, position, Number::Float)?;
        if compares {
            (request.operation.compares, request.arguments.reference) = (true, self.words(extra, Number::Float, 1)?[0]);
        }
        if projects {
            let divisor = *all.get(dimension.axes()).ok_or(Cause::Invalid("a projection has no divisor"))?;
            let Arguments { coordinates, reference, .. } = &mut request.arguments;
            coordinates.iter_mut().chain([reference]).for_each(|number| *number = b.fdiv(*number, divisor));
        }
        self.take_optional(&mut request, rest, Number::Float)?;
        if has_implicit_level(op) && self.is_fragment() {
            request.operation.action = Action::SampleWithGradients;
            self.take_gradients(&mut request);
        }
        Ok(request)
    }

    /// They are coarse, so that a quad reads one level.
    fn take_gradients(&self, Request { operation, arguments, .. }: &mut Request) {
        let count = operation.dimension.axes() + usize::from(operation.dimension == Dimension::Cube);
        for (axis, gradient) in arguments.gradients.iter_mut().enumerate() {
            for (change, &coordinate) in gradient.iter_mut().zip(&arguments.coordinates[..count]) {
                *change = derivative(self.b, coordinate, axis, false);
            }
        }
    }

    /// Each texel is the last of a gather at its own offset.
    fn gather_apart(&mut self, request: &Request, offsets: u32) -> Result<[Value; 4]> {
        let (b, offsets) = (self.b, self.object(offsets)?);
        let offsets = &self.scalars[self.range(offsets)];
        require(offsets.len() == 8 && offsets.iter().all(|&offset| b.ty(offset) == Type::B32), MISMATCH)?;
        Ok(core::array::from_fn(|texel| {
            let offset = [offsets[2 * texel], offsets[2 * texel + 1], b.u32(0)];
            request.operation.call(b, &Arguments { offset, ..request.arguments }).0[3]
        }))
    }

    fn texel_pointer(&mut self, operation: dispatch::Operation) -> Result {
        let [pointer, position, sample] = operation.operands.take()?;
        let pointer = self.pointer(pointer)?;
        let image = self.read_through(pointer)?;
        let Kind::Resource(resource) = self.info(image.ty).kind else {
            return Cause::Invalid("an image was expected").into();
        };
        let mut request = self.request_on(resource, &self.scalars[self.range(image)], Action::Locate)?;
        require(request.ty.is_storage, "a sampled image is written")?;
        self.take_coordinates(&mut request, position, Number::Integer)?;
        if request.ty.is_multisampled {
            request.arguments.level = self.words(sample, Number::Integer, 1)?[0];
        }
        self.mark_texel(&request);
        let ([offset, ..], texels) = request.operation.call(self.b, &request.arguments);
        self.define(operation, &[texels, offset])
    }
}
