/* A flame graph as one SVG file. It shows without scripts; with them it zooms and searches. */
#include <inttypes.h>

#include "base/utf8.h"
#include "perf/output/flame_tree.h"

#define ROW_HEIGHT 18
#define HEADER_HEIGHT 64
/* A frame that is narrower than this share of the whole is left out, which bounds the file. */
#define NARROWEST (1.0 / 10000)
/* One that is narrower than this is hidden until a zoom makes room, which spares the browser. */
#define NARROWEST_DRAWN (1.0 / 1500)
/* One that is narrower than this gets its label from the script, when a zoom makes room. */
#define NARROWEST_LABELLED (1.0 / 60)

static const char script[] = {
#include "flame_graph.js.inc"
	0};

static const char style[] =
	"svg{font:12px Verdana,'DejaVu Sans',sans-serif}"
	"#frames>svg{cursor:pointer}"
	"#frames rect{stroke:#fff;stroke-width:.5px}"
	"#frames>svg:hover rect{stroke:#000;stroke-width:1.5px}"
	"#frames text{pointer-events:none}"
	"#frames .inlined rect{fill-opacity:.55}#frames .inlined text{font-style:italic}"
	"#frames .above{opacity:.55}#frames .outside{display:none}#frames .match rect{fill:#d98cf5}"
	"input{width:100%;box-sizing:border-box;font:inherit;padding:3px 6px}";

/* XML cannot hold most control characters, U+FFFE or U+FFFF in any form. */
static void append_xml(struct buffer *out, const char *text)
{
	for (struct bytes rest = bytes_of(text, strlen(text)); rest.size;) {
		const uint8_t *at = rest.data;
		size_t length = utf8_length(rest);
		if (!length || *at < ' ' ||
		    (length == 3 && at[0] == 0xef && at[1] == 0xbf && at[2] >= 0xbe))
			buffer_append_text(out, UTF8_REPLACEMENT);
		else if (strchr("<>&\"'", *at))
			buffer_printf(out, "&#%u;", *at);
		else
			buffer_append(out, at, length);
		rest = bytes_of(at + MAX(length, 1), rest.size - MAX(length, 1));
	}
}

/* A name has one colour, within the range of its kind. */
static void append_colour(struct buffer *out, const char *name, enum flame_kind kind)
{
	static const struct {
		unsigned hue, hue_range, saturation;
	} ranges[] = {
		[FLAME_NATIVE] = {12, 36, 92},
		[FLAME_KERNEL] = {195, 22, 62},
		[FLAME_JIT] = {85, 45, 52},
		[FLAME_LABEL] = {0, 1, 0},
	};
	uint64_t hash = hash_bytes(name, strlen(name));
	buffer_printf(out, "hsl(%u,%u%%,%u%%)",
		      ranges[kind].hue + (unsigned)(hash % ranges[kind].hue_range),
		      ranges[kind].saturation,
		      66 + (unsigned)(hash >> 32) % 10 + 10 * (kind == FLAME_LABEL));
}

/* What a frame shows on hover. A name has no line break, so the script can split it there. */
static void write_title(const struct call_visit *visit, const struct flame_frame *frame,
			const char *unit, double share, struct buffer *out)
{
	buffer_append_text(out, "<title>");
	append_xml(out, frame->name);
	buffer_printf(out, " (%" PRIu64 " %s, %.2f%%)", visit->total, unit, 100 * share);
	if (*frame->file) {
		buffer_append_char(out, '\n');
		append_xml(out, frame->file);
		buffer_printf(out, ":%u", frame->line);
	}
	buffer_append_text(out, frame->is_inlined ? "\n(inlined)</title>" : "</title>");
}

/* Each frame is a viewport of its own, which clips its label. */
static void write_frame(const struct call_visit *visit, const struct flame_frame *frame,
			const char *unit, double whole, struct buffer *out)
{
	static const char *const classes[2][2] = {
		{"", " class=\"inlined\""},
		{" class=\"outside\"", " class=\"outside inlined\""},
	};
	double share = (double)visit->total / whole;
	buffer_printf(out, "<svg x=\"%.5f%%\" y=\"%u\" width=\"%.5f%%\" height=\"%d\"%s",
		      100 * (double)visit->start / whole, HEADER_HEIGHT + visit->depth * ROW_HEIGHT,
		      100 * share, ROW_HEIGHT, classes[share < NARROWEST_DRAWN][frame->is_inlined]);
	if (strcmp(frame->label, frame->name) != 0) {
		buffer_append_text(out, " data-label=\"");
		append_xml(out, frame->label);
		buffer_append_char(out, '"');
	}
	buffer_append_char(out, '>');
	write_title(visit, frame, unit, share, out);
	buffer_printf(out, "<rect width=\"100%%\" height=\"%d\" fill=\"", ROW_HEIGHT - 1);
	append_colour(out, frame->name, frame->kind);
	buffer_append_text(out, "\"/><text x=\"4\" y=\"13\">");
	append_xml(out, share >= NARROWEST_LABELLED ? frame->label : "");
	buffer_append_text(out, "</text></svg>\n");
}

static bool is_shown(const struct call_visit *visit, double whole)
{
	return visit->total && (double)visit->total >= NARROWEST * whole;
}

static void write_header(const char *title, uint32_t rows, struct buffer *out)
{
	buffer_printf(out,
		      "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
		      "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"100%%\" height=\"%u\">\n"
		      "<style>%s</style>\n<rect width=\"100%%\" height=\"100%%\" fill=\"#fff\"/>\n"
		      "<text x=\"10\" y=\"25\" font-size=\"16\">",
		      HEADER_HEIGHT + rows * ROW_HEIGHT + 10, style);
	append_xml(out, title);
	buffer_append_text(
		out, "</text>\n<text id=\"details\" x=\"10\" y=\"52\" fill=\"#555\">"
		     "Callers lie above what they call; inlined calls are pale, in italics. "
		     "Click a frame to zoom; Esc resets.</text>\n"
		     "<g transform=\"translate(-270)\"><text id=\"matched\" x=\"100%\" dx=\"-10\" "
		     "y=\"25\" text-anchor=\"end\"/>"
		     "<foreignObject x=\"100%\" y=\"8\" width=\"260\" height=\"28\">"
		     "<input xmlns=\"http://www.w3.org/1999/xhtml\" id=\"search\" type=\"search\" "
		     "aria-label=\"Search\" placeholder=\"Search: text or "
		     "/pattern/\"/></foreignObject></g>\n");
}

static const char *unit_of(const struct output *output)
{
	if (!output_weighs_periods(output))
		return "samples";
	return output->is_off_cpu ? "ns" : "events";
}

static int finish(struct output *output, struct symd_error *err)
{
	AUTO_FREE call_walk walk = {0};
	AUTO_FREE struct flame_frame *frames = NULL;
	int r = flame_tree_walk(output, &walk, &frames, err);
	if (r < 0)
		return r;

	struct buffer *out = &output->options->console->out;
	double whole = walk.count ? (double)walk.items->total : 0;
	uint32_t rows = 0;
	ARRAY_FOREACH(visit, &walk)
		rows = is_shown(visit, whole) ? MAX(rows, visit->depth + 1) : rows;

	write_header(output->options->title, rows, out);
	buffer_append_text(out, "<g id=\"frames\">\n");
	for (size_t i = 0; i < walk.count; i++)
		if (is_shown(&walk.items[i], whole))
			write_frame(&walk.items[i], &frames[i], unit_of(output), whole, out);
	buffer_printf(out, "</g>\n<script><![CDATA[\n%s]]></script>\n</svg>\n", script);
	return 0;
}

const struct output_format svg_format = {
	.is_tree_of_names = true,
	.shows_weights = true,
	.alias = ALIAS_SHORT_NAME,
	.render = flame_tree_render,
	.add = flame_tree_add,
	.finish = finish,
};
