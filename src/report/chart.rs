//! The decay curve as a picture, drawn with a font that is built in.

use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::register_font;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::numbers;
use crate::base::{Blamed, Result};
use crate::results::analysis::conversations::Side;
use crate::results::analysis::curve::Point;

const SIZE: (u32, u32) = (880, 460);
pub const PNG_SIZE: (u32, u32) = (2 * SIZE.0, 2 * SIZE.1);
const FONT: &str = "sans-serif";
// The HTML report's dark theme finds these colours by value.
const INK: RGBColor = RGBColor(0x1f, 0x23, 0x28);
const MUTED: RGBColor = RGBColor(0x6e, 0x77, 0x81);
const GRID: RGBColor = RGBColor(0xe1, 0xe4, 0xe8);
const SKILL: RGBColor = RGBColor(0x21, 0x6e, 0xdb);
const ESCAPE: RGBColor = RGBColor(0xe0, 0x2d, 0x35);

pub struct Curve {
    pub title: String,
    pub caption: String,
    pub turns: u32,
    pub points: Vec<Point>,
}

type Drawn<B> = Result<(), DrawingAreaErrorKind<<B as DrawingBackend>::ErrorType>>;

impl Curve {
    pub fn png(&self) -> Result<Vec<u8>> {
        // `plotters` encodes a picture only into a file, whose name chooses the format.
        let file = tempfile::NamedTempFile::with_suffix(".png").cannot("draw the chart")?;
        let area = BitMapBackend::new(file.path(), PNG_SIZE).into_drawing_area();
        area.fill(&WHITE).and_then(|()| self.draw(&area, 2)).and_then(|()| area.present()).cannot("draw the chart")?;
        std::fs::read(file.path()).cannot("draw the chart")
    }

    pub fn svg(&self) -> Result<String> {
        let mut svg = String::new();
        self.draw(&SVGBackend::with_string(&mut svg, SIZE).into_drawing_area(), 1).cannot("draw the chart")?;
        Ok(svg)
    }

    /// One arm's points, in stretches that a checkpoint with no verdict breaks.
    fn stretches(&self, arm: Side) -> Vec<Vec<&Point>> {
        let points: Vec<_> = self.points.iter().filter(|point| point.arm == arm).collect();
        points.split(|point| point.pass_rate.is_none()).filter(|run| !run.is_empty()).map(<[_]>::to_vec).collect()
    }

    /// `px` is the number of pixels to a point.
    fn draw<B: DrawingBackend>(&self, area: &DrawingArea<B, Shift>, px: i32) -> Drawn<B> {
        let _ = register_font(FONT, FontStyle::Normal, dejavu::sans::regular());
        let font = |size: i32, colour: &'static RGBColor| (FONT, size * px).into_font().color(colour);
        let centred = |colour| font(14, colour).pos(Pos::new(HPos::Center, VPos::Top));
        let line = |colour: RGBColor, width: i32| colour.stroke_width((width * px) as u32);
        area.draw_text(&self.title, &font(22, &INK), (24 * px, 18 * px))?;
        area.draw_text(&self.caption, &font(15, &MUTED), (24 * px, 46 * px))?;

        let (left, right) = (0.6, f64::from(self.turns) + 0.4);
        let plot = area.margin(104 * px, 66 * px, 76 * px, 30 * px);
        let mut chart = ChartBuilder::on(&plot).build_cartesian_2d(left..right, -0.04..1.04)?;
        for rate in [0.0, 0.25, 0.5, 0.75, 1.0] {
            chart.draw_series(LineSeries::new([(left, rate), (right, rate)], line(GRID, 1)))?;
            let (x, y) = chart.backend_coord(&(left, rate));
            let style = font(14, &MUTED).pos(Pos::new(HPos::Right, VPos::Center));
            area.draw_text(&numbers::percent(rate), &style, (x - 10 * px, y))?;
        }
        let (axis, floor) = chart.backend_coord(&(left, -0.04));
        let row = |number: i32| floor + (12 + 22 * number) * px;
        for (number, name) in (0..).zip(["turn", "context"]) {
            let style = font(14, &MUTED).pos(Pos::new(HPos::Right, VPos::Top));
            area.draw_text(name, &style, (axis - 10 * px, row(number)))?;
        }
        for turn in 1..=self.turns {
            let checkpoint = self.points.iter().find(|point| point.arm == Side::Skill && point.turn == turn);
            let (x, _) = chart.backend_coord(&(f64::from(turn), 0.0));
            if checkpoint.is_some() || self.turns <= 25 {
                area.draw_text(
                    &turn.to_string(),
                    &centred(if checkpoint.is_some() { &INK } else { &MUTED }),
                    (x, row(0)),
                )?;
            }
            if let Some(tokens) = checkpoint.and_then(|checkpoint| checkpoint.context_tokens) {
                area.draw_text(&numbers::tokens(tokens), &centred(&INK), (x, row(1)))?;
            }
        }
        let treated = self.points.iter().filter(|point| point.arm == Side::Skill);
        // A label that would run into the one before is left out.
        let mut free_from = 0;
        for compaction in treated.flat_map(|point| &point.compactions) {
            let x = f64::from(compaction.turn) + if compaction.forced { 0.5 } else { 0.0 };
            chart.draw_series(DashedLineSeries::new([(x, 0.09), (x, 1.0)], 2 * px, 4 * px, line(MUTED, 1)))?;
            let (centre, _) = chart.backend_coord(&(x, 0.0));
            if centre >= free_from {
                area.draw_text("compacted", &centred(&MUTED), (centre, floor - 30 * px))?;
                free_from = centre + 80 * px;
            }
        }

        let at = |point: &&Point| (f64::from(point.turn), point.pass_rate.unwrap_or(0.0));
        let band = SKILL.mix(0.14).filled();
        for points in self.stretches(Side::Skill) {
            let ends: Vec<_> = points.iter().filter_map(|point| Some((at(point).0, point.interval?))).collect();
            // A lone point's band would have no width.
            let ends = if let [(x, only)] = ends[..] { vec![(x - 0.1, only), (x + 0.1, only)] } else { ends };
            let upper = ends.iter().map(|(x, interval)| (*x, interval.high));
            let outline = upper.chain(ends.iter().rev().map(|(x, interval)| (*x, interval.low)));
            chart.draw_series([Polygon::new(outline.collect::<Vec<_>>(), band)])?;
        }
        for points in self.stretches(Side::Control) {
            chart.draw_series(DashedLineSeries::new(points.iter().map(at), 7 * px, 5 * px, line(MUTED, 2)))?;
            chart.draw_series(points.iter().map(|point| Circle::new(at(point), 4 * px, MUTED.filled())))?;
        }
        for points in self.stretches(Side::Skill) {
            chart.draw_series(LineSeries::new(points.iter().map(at), line(SKILL, 3)))?;
            chart.draw_series(points.iter().map(|point| Circle::new(at(point), 5 * px, SKILL.filled())))?;
            let escapes = points.iter().filter(|point| point.escape_hatches > 0);
            chart.draw_series(escapes.map(|point| Cross::new(at(point), 8 * px, line(ESCAPE, 3))))?;
        }

        let (mut x, y) = (axis, 86 * px);
        let mut key = |label: &str| {
            let style = font(14, &INK).pos(Pos::new(HPos::Left, VPos::Center));
            let start = x;
            x += (52 + 7 * label.len() as i32) * px;
            area.draw_text(label, &style, (start + 30 * px, y)).map(|()| start)
        };
        let start = key("pass rate")?;
        area.draw(&PathElement::new([(start, y), (start + 22 * px, y)], line(SKILL, 3)))?;
        let start = key("95% interval")?;
        area.draw(&Rectangle::new([(start, y - 6 * px), (start + 22 * px, y + 6 * px)], band))?;
        if self.points.iter().any(|point| point.arm == Side::Control) {
            let start = key("control")?;
            for dash in [start, start + 14 * px] {
                area.draw(&PathElement::new([(dash, y), (dash + 8 * px, y)], line(MUTED, 2)))?;
            }
        }
        let start = key("escape hatch")?;
        area.draw(&Cross::new((start + 14 * px, y), 5 * px, line(ESCAPE, 2)))?;
        area.present()
    }
}
