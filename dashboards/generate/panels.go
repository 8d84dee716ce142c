package main

import (
	"strings"

	"github.com/grafana/grafana-foundation-sdk/go/cog"
	"github.com/grafana/grafana-foundation-sdk/go/common"
	"github.com/grafana/grafana-foundation-sdk/go/dashboard"
	"github.com/grafana/grafana-foundation-sdk/go/prometheus"
	"github.com/grafana/grafana-foundation-sdk/go/stat"
	"github.com/grafana/grafana-foundation-sdk/go/table"
	"github.com/grafana/grafana-foundation-sdk/go/timeseries"
)

type panel = cog.Builder[dashboard.Panel]

type board struct {
	uid, title string
	// podsOnly leaves out the series of monitors.
	podsOnly bool
	panels   []panel
}

// build uses the classic dashboard format, which every Grafana can provision from a file.
func (b board) build() (dashboard.Dashboard, error) { //nolint:staticcheck // see above
	builder := dashboard.NewDashboardBuilder(b.title) //nolint:staticcheck // see above
	builder.Uid(b.uid).Tags([]string{"postern"}).Time("now-6h", "now").Refresh("30s").Tooltip(dashboard.DashboardCursorSyncCrosshair)
	builder.WithVariable(dashboard.NewDatasourceVariableBuilder("datasource").Label("Data source").Type("prometheus"))
	anyNamespace := ".*"
	if b.podsOnly {
		anyNamespace = ".+"
	}
	builder.WithVariable(filter("namespace", "Namespace", "postern_runs_active", anyNamespace))
	builder.WithVariable(filter("workload", "Workload", `postern_runs_active{namespace=~"$namespace"}`, ".*"))
	builder.WithVariable(filter("instance", "Machine", "postern_build_info", ".*"))
	builder.Link(dashboard.NewDashboardLinkBuilder("Postern").Type(dashboard.DashboardLinkTypeDashboards).
		Tags([]string{"postern"}).KeepTime(true).IncludeVars(true))
	for _, p := range b.panels {
		builder.WithPanel(p)
	}
	built, err := builder.Build()
	for i, p := range built.Panels {
		p.Panel.Id = new(uint32(i + 1))
		p.Panel.Datasource = new(datasource())
	}
	return built, err
}

func datasource() common.DataSourceRef {
	return common.DataSourceRef{Type: new("prometheus"), Uid: new("${datasource}")}
}

// filter offers the values that a label has in some series. "All" is a pattern,
// since a list of a whole fleet's values would make every query huge.
func filter(label, title, series, all string) *dashboard.QueryVariableBuilder {
	current := dashboard.VariableOption{
		Text:  dashboard.StringOrArrayOfString{String: new("All")},
		Value: dashboard.StringOrArrayOfString{String: new("$__all")},
	}
	return dashboard.NewQueryVariableBuilder(label).Label(title).Datasource(datasource()).
		Query(dashboard.StringOrMap{String: new("label_values(" + series + ", " + label + ")")}).
		Refresh(dashboard.VariableRefreshOnTimeRangeChanged).Sort(dashboard.VariableSortAlphabeticalAsc).
		Multi(true).IncludeAll(true).AllValue(all).Current(current)
}

func query(expr string) *prometheus.DataqueryBuilder {
	return prometheus.NewDataqueryBuilder().RefId("A").Expr(expr)
}

func figure(title, description, expr string) *stat.PanelBuilder {
	return stat.NewPanelBuilder().Title(title).Description(description).Span(4).Height(4).Unit("short").
		GraphMode(common.BigValueGraphModeNone).ColorMode(common.BigValueColorModeNone).
		ReduceOptions(common.NewReduceDataOptionsBuilder().Calcs([]string{"lastNotNull"})).
		WithTarget(query(expr).Instant())
}

// exporters selects one series for each monitor and node agent that answers.
const exporters = `postern_build_info{instance=~"$instance"}`

// orZero gives 0 only while an exporter is scraped: without one, nothing is known.
func orZero(expr string) string { return expr + " or 0 * sum(" + exporters + ")" }

func total(title, description string, c counter) *stat.PanelBuilder {
	return figure(title, description, orZero(c.shown(wholeRange, "")))
}

// warning is a total that should be 0.
func warning(title, description string, c counter) *stat.PanelBuilder {
	return redAboveZero(total(title, description, c))
}

func redAboveZero(figure *stat.PanelBuilder) *stat.PanelBuilder {
	steps := []dashboard.Threshold{{Color: "green"}, {Color: "red", Value: new(1.0)}}
	return figure.ColorMode(common.BigValueColorModeValue).
		Thresholds(dashboard.NewThresholdsConfigBuilder().Mode(dashboard.ThresholdsModeAbsolute).Steps(steps))
}

func graph(title, unit string) *timeseries.PanelBuilder {
	return timeseries.NewPanelBuilder().Title(title).Span(12).Height(8).Unit(unit).Min(0).
		Tooltip(common.NewVizTooltipOptionsBuilder().Mode(common.TooltipDisplayModeMulti).Sort(common.SortOrderDescending))
}

func line(title, unit, expr, legend string) *timeseries.PanelBuilder {
	return graph(title, unit).ShowPoints(common.VisibilityModeAuto).WithTarget(query(expr).Range().LegendFormat(legend))
}

// bars draws one bar for each step, so that the bars add up to the total.
func bars(title, unit string, c counter, by string) panel {
	legend := common.NewVizLegendOptionsBuilder().ShowLegend(true).DisplayMode(common.LegendDisplayModeList).
		Placement(common.LegendPlacementBottom).Calcs([]string{"sum"})
	return graph(title, unit).Interval("1m").MaxDataPoints(200).Legend(legend).
		DrawStyle(common.GraphDrawStyleBars).BarAlignment(common.BarAlignmentBefore).FillOpacity(80).
		Stacking(common.NewStackingConfigBuilder().Mode(common.StackingModeNormal)).
		WithTarget(query(c.shown(eachStep, by)).Range().LegendFormat("{{" + by + "}}"))
}

// organizeOptions configures Grafana's "organize" transformation.
type organizeOptions struct {
	Exclude map[string]bool   `json:"excludeByName"`
	Rename  map[string]string `json:"renameByName"`
}

func ranking(title, column string, c counter, by ...string) panel {
	organize := organizeOptions{Exclude: map[string]bool{"Time": true}, Rename: map[string]string{"Value": column}}
	return table.NewPanelBuilder().Title(title).Description(`"other" stands for unknown names and those past the limit on labels.`).
		Span(12).Height(8).WithTransformation(dashboard.DataTransformerConfig{Id: "organize", Options: organize}).
		SortBy([]cog.Builder[common.TableSortByFieldState]{common.NewTableSortByFieldStateBuilder().DisplayName(column).Desc(true)}).
		WithTarget(query("topk(50, " + c.shown(wholeRange, strings.Join(by, ", ")) + " > 0)").Instant().Format(prometheus.PromQueryFormatTable))
}
