package scanner
import ("testing";"fmt"
 "github.com/baleen-xdp/baleen/internal/regex/regextest"
 "github.com/baleen-xdp/baleen/internal/testbed")
func TestTmpOld(t *testing.T){testbed.OnOldKernel(t,"^TestTmpBig")}
func TestTmpBig(t *testing.T){
 rng:=testbed.Rand(t); lines:=[]string{`/a.{40}b!/`,`/(a|b)*a[ab]{200}/`,`/a{32767}/`}
 for i:=range 10000{lines=append(lines,fmt.Sprintf("/%s%s",regextest.Text(rng,lowerCase,6+i%8),[]string{`/`,`\d{2,6}/i`,`.{0,8}end/s`,`(on|off)/`}[i%4]))}
 db:=regextest.Compile(t,lines...); h:=load(t,tunedAllowance,db); h.withinBudget(); tr:=newTrial(t,db)
 for _,i:=range []int{0,1,5,9999}{s:=regextest.Sample(rng,lines[i]); if !h.match(frame(0,nil,s,nil))||scanned(t,tr,s)==nil{t.Error(i)}}
}
